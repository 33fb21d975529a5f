// What the ranks send each other, and the memory that each needs.
"use strict";

const MATRIX_SIDE = 196;  // as page.css has it
const MATRIX_MARGIN = 16;
const MOST_CELLS = 64;
const MOST_GAUGES = 8;
const MEMORY_PARTS = { weights: "weights", states: "state", working: "working" };

// With more ranks than cells, a cell stands for several neighbours.
const ranksPerCell = Math.ceil(report.ranks / MOST_CELLS);
const cellCount = Math.ceil(report.ranks / ranksPerCell);
const cellSide = (MATRIX_SIDE - MATRIX_MARGIN) / cellCount;
const cellOf = (rank) => Math.floor(rank / ranksPerCell);
const ranksIn = (cell) => allRanks.slice(cell * ranksPerCell, (cell + 1) * ranksPerCell);

// A pattern of traffic, and how many moves have it.
const trafficOfRun = [...grouped(moves, (move) => move.traffic)].map(([index, same]) => [index, same.length]);
const trafficInView = () => (chosen.scope === "move" ? [[report.ops[chosen.op].move.traffic, 1]] : trafficOfRun);

function forEachSender(traffic, receiver, visit) {
  for (const [index, times] of traffic) {
    const runs = report.traffic[index][receiver];
    for (let at = 0; at < runs.length; at += 4) {
      for (let i = 0; i < runs[at + 1]; i++) visit(runs[at] + i * runs[at + 2], runs[at + 3] * times);
    }
  }
}

const matrices = new Map();

// The bytes in each cell, by receiver and then sender.
function matrixInView() {
  const traffic = trafficInView();
  const key = String(traffic);
  if (!matrices.has(key)) {
    const cells = new Float64Array(cellCount * cellCount);
    for (const receiver of allRanks) {
      forEachSender(traffic, receiver, (sender, bytes) => (cells[cellOf(receiver) * cellCount + cellOf(sender)] += bytes));
    }
    matrices.set(key, cells);
  }
  return matrices.get(key);
}

function drawMatrix() {
  const cells = matrixInView();
  const most = largest(cells);
  const colour = (name) => getComputedStyle(document.body).getPropertyValue(name);
  const [page, move, quiet, ink, card] = ["--page", "--move", "--quiet", "--ink", "--card"].map(colour);
  const canvas = byId("matrix");
  canvas.width = canvas.height = Math.round(MATRIX_SIDE * devicePixelRatio);
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "10px sans-serif", textAlign: "center", textBaseline: "middle" });
  const edge = (cell) => Math.round((MATRIX_MARGIN + cell * cellSide) * devicePixelRatio) / devicePixelRatio;
  const middle = (cell) => edge(cell) + cellSide / 2;
  const gap = cellSide > 8 ? 1 : 0;

  cells.forEach((bytes, index) => {
    const [row, column] = [Math.floor(index / cellCount), index % cellCount];
    const depth = 0.18 + (0.72 * bytes) / most;  // the least traffic still shows
    Object.assign(pen, bytes > 0 ? { fillStyle: move, globalAlpha: depth } : { fillStyle: page, globalAlpha: 1 });
    pen.fillRect(edge(column), edge(row), edge(column + 1) - edge(column) - gap, edge(row + 1) - edge(row) - gap);
    if (bytes === 0 || cellCount > 4) return;
    Object.assign(pen, { fillStyle: depth > 0.6 ? card : ink, globalAlpha: 1 });
    bytesText(bytes).split(" ").forEach((text, line) => pen.fillText(text, middle(column), middle(row) - 6 + 12 * line));
  });

  Object.assign(pen, { fillStyle: quiet, strokeStyle: ink, globalAlpha: 1 });
  const step = cellCount <= 8 ? 1 : Math.ceil(cellCount / 4);
  for (let cell = 0; cell < cellCount; cell += step) {
    pen.fillText(cell * ranksPerCell, middle(cell), 8);
    pen.fillText(cell * ranksPerCell, 7, middle(cell), 15);
  }
  const row = cellOf(chosen.rank);
  pen.strokeRect(edge(0) - 0.5, edge(row) - 0.5, edge(cellCount) - edge(0), edge(row + 1) - edge(row));
}

function showSenders() {
  const bytes = new Float64Array(report.ranks);
  forEachSender(trafficInView(), chosen.rank, (sender, count) => (bytes[sender] += count));
  const groups = [...grouped(allRanks.filter((rank) => bytes[rank] > 0), (rank) => bytes[rank])].sort((a, b) => b[0] - a[0]);
  const total = sum(bytes);
  byId("senders").replaceChildren(
    html("p", {}, `Rank ${chosen.rank} receives `, html("b", {}, total > 0 ? bytesText(total) : "nothing"),
      chosen.scope === "move" ? " in this move." : " in a run."),
    html("ul", {}, ...groups.map(([count, ranks]) =>
      html("li", { title: `${numberText(count)} bytes from: ${ranks.join(", ")}` },
        `${bytesText(count)} from ${ranks.length > 1 ? "each of " : ""}${ranksText(ranks)}`))));
}

function showPair(place) {
  const hints = [moves.length > 0 ? "Point at a cell for its bytes." : "No data moves between ranks."];
  if (ranksPerCell > 1) hints.push(`A cell adds up ${ranksPerCell} ranks each way.`);
  if (chosen.scope === "run" && moves.some((move) => move.repeats)) hints.push("A move in a loop or a branch counts once.");
  byId("pair").textContent = !place ? hints.join(" ")
    : `${bytesText(matrixInView()[place.row * cellCount + place.column])} from ${ranksText(ranksIn(place.column))} ` +
      `to ${ranksText(ranksIn(place.row))}.`;
}

function cellUnder(event) {
  const { left, top } = byId("matrix").getBoundingClientRect();
  const [row, column] = [event.clientY - top, event.clientX - left].map((at) => Math.floor((at - MATRIX_MARGIN) / cellSide));
  return Math.min(row, column) >= 0 && Math.max(row, column) < cellCount ? { row, column } : null;
}

function showTraffic() {
  byId("scopes").hidden = !report.ops[chosen.op]?.move;
  showChoices(byId("scopes"), { move: "This move", run: "Whole run" }, chosen.scope, (scope) => choose({ scope }));
  drawMatrix();
  showSenders();
  showPair(null);
}

byId("matrix").onmousemove = (event) => showPair(cellUnder(event));
byId("matrix").onmouseleave = () => showPair(null);
byId("matrix").onclick = (event) => cellUnder(event) && choose({ rank: cellUnder(event).row * ranksPerCell });

const peakOf = (rank) => sum(Object.values(report.memory[rank]));
const highestPeak = report.memory ? largest(allRanks.map(peakOf)) : null;

function showMemory() {
  if (!report.memory) {
    byId("memory-bars").replaceChildren(html("p", { class: "quiet" }, "It depends on the sizes of the inputs: give them with --input."));
    return;
  }
  const parts = Object.keys(MEMORY_PARTS).filter((part) => report.memory.some((memory) => memory[part] > 0));
  const partsText = (rank) => parts.map((part) => `${bytesText(report.memory[rank][part])} ${MEMORY_PARTS[part]}`).join(", ");
  // Of many ranks, those that need the same share a bar, and the largest come first.
  const many = report.ranks > MOST_GAUGES;
  const groups = [...grouped(allRanks, (rank) => (many ? String(Object.values(report.memory[rank])) : rank)).values()];
  if (many) groups.sort((a, b) => peakOf(b[0]) - peakOf(a[0]));
  const gauges = groups.map((ranks) => {
    const [rank] = ranks;
    const widths = parts.map((part) => html("span", { class: part, style: `width: ${(100 * report.memory[rank][part]) / highestPeak}%` }));
    const style = `gauge ${many ? "shared" : ""} ${ranks.includes(chosen.rank) ? "current" : ""}`;
    return html("div", { class: style, title: partsText(rank), onclick: () => choose({ rank }) },
      html("span", {}, ranksText(ranks)), html("span", { class: "stack" }, ...widths), html("span", {}, bytesText(peakOf(rank))));
  });
  byId("memory-key").replaceChildren(...parts.map((part) => html("span", {}, html("i", { class: part }), MEMORY_PARTS[part])));
  byId("memory-bars").replaceChildren(...gauges);
  byId("memory-parts").textContent = `Rank ${chosen.rank}: ${partsText(chosen.rank) || "nothing"}.`;
}

views.push(showTraffic, showMemory);
