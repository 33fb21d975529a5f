// The list of ops, with its search; the totals; and the start of the page.
"use strict";

const ROW_HEIGHT = 44;
const FILTERS = {
  all: ["All", () => true],
  moves: ["Moves", (op) => op.move],
  annotated: ["Annotated", (op) => op.results.some((id) => report.values[id].annotated)],
};

const list = byId("list");
const searchTexts = report.ops.map((op) =>
  [op.name, op.move?.kind, op.attrs, op.location, ...[...op.results, ...op.arguments, ...op.operands].map((id) => "%" + nameOf(id))]
    .join("\n").toLowerCase());
let filter = "all";
let listed = [];  // the ops that the filter and the search leave
let revealed = -1;

function rowOf(index, position) {
  const op = report.ops[index];
  const [result] = op.results;
  const attributes = {
    class: `row ${op.move ? "move" : ""}`,
    role: "option",
    "aria-selected": index === chosen.op,
    style: `top: ${position * ROW_HEIGHT}px; height: ${ROW_HEIGHT}px; padding-left: ${11 + 16 * Math.min(op.depth, 8)}px`,
    onclick: () => chooseOp(index),
  };
  if (op.move) {
    return html("div", attributes, html("code", {}, html("b", {}, overAxes(op.move)), ` of ${op.move.value}`),
      html("small", {}, op.move.reason), html("span", { class: "tag bytes", title: "What the busiest rank receives" }, bytesText(op.move.most)));
  }
  const call = op.operands.length > 0 ? `${op.name}(${op.operands.map(nameOf).join(", ")})` : op.name;
  if (result === undefined) return html("div", attributes, html("code", {}, call), html("small", { style: "grid-row: 2" }, op.attrs));
  const local = op.name === "reshard" || op.name === "fetch_window" ? ", within each rank" : "";
  return html("div", attributes, html("code", {}, html("b", {}, op.results.map(nameOf).join(", "))),
    html("small", {}, `${distributionOf(result).type} · ${call}${local}`), shardingTag(result));
}

function showRows() {
  const first = Math.max(Math.floor(list.scrollTop / ROW_HEIGHT) - 4, 0);
  const count = Math.ceil(list.clientHeight / ROW_HEIGHT) + 8;
  const rows = listed.slice(first, first + count).map((index, i) => rowOf(index, first + i));
  byId("rows").replaceChildren(...(listed.length > 0 ? rows : [html("p", { class: "quiet" }, "No op matches.")]));
}

// Scrolls to a newly chosen op, unless it is in view.
function revealChosen() {
  const top = listed.indexOf(chosen.op) * ROW_HEIGHT;
  const isNew = revealed !== chosen.op;
  revealed = chosen.op;
  if (!isNew || top < 0) return;
  const overshoot = Math.max(top + ROW_HEIGHT - list.scrollTop - list.clientHeight, 0) + Math.min(top - list.scrollTop, 0);
  const far = Math.abs(overshoot) > ROW_HEIGHT;
  list.scrollTop = far ? top - ROW_HEIGHT * Math.floor(list.clientHeight / ROW_HEIGHT / 2) : list.scrollTop + overshoot;
}

function search() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  listed = [...report.ops.keys()].filter((index) =>
    FILTERS[filter][1](report.ops[index]) && words.every((word) => searchTexts[index].includes(word)));
  const all = report.ops.length;
  byId("count").textContent = `${listed.length < all ? `${numberText(listed.length)} of ` : ""}${numberText(all)} ${plural(all, "op")}`;
  const labels = Object.fromEntries(Object.entries(FILTERS).map(([key, [text]]) => [key, text]));
  showChoices(byId("filters"), labels, filter, (key) => {
    filter = key;
    search();
  });
  byId("rows").style.height = `${listed.length * ROW_HEIGHT}px`;
  list.scrollTop = 0;
  revealed = words.length === 0 ? -1 : chosen.op;
  revealChosen();
  showRows();
}

// The arrows step through the list. Enter takes the tensor of the very name searched for, or the first match.
function onKey(event) {
  const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0 }[event.key];
  if (step === undefined || listed.length === 0 || (step === 0 && event.target === list)) return;
  event.preventDefault();
  const named = step === 0 ? valueCalled(byId("search").value.trim()) : -1;
  if (named >= 0) chooseOp(producers[named], named);
  else chooseOp(listed[step === 0 ? 0 : Math.min(Math.max(listed.indexOf(chosen.op) + step, 0), listed.length - 1)]);
}

// Takes the names that --explain does. -1 if there is no such value.
function valueCalled(name) {
  const own = report.values.findIndex((value) => value?.name === name);
  if (own >= 0) return own;
  const other = report.otherNames.find(([text]) => text === name);
  if (other) return other[1];
  return name?.startsWith("%") ? valueCalled(name.slice(1)) : -1;
}

// The tensor that the address or --explain names; else the first of those that are cut along the most dims.
function firstValue() {
  const named = valueCalled(new URLSearchParams(location.hash.slice(1)).get("tensor"));
  if (named >= 0 || report.chosen >= 0) return named >= 0 ? named : report.chosen;
  const interest = (id) => {
    const { blocks } = distributionOf(id);
    return 2 * (blocks ? piecesOf(blocks).filter((count) => count > 1).length : 0) + Number(report.values[id].annotated);
  };
  return report.ops.filter((op) => !op.move).flatMap((op) => op.results)
    .reduce((best, id) => (best < 0 || interest(id) > interest(best) ? id : best), -1);
}

function showTotals() {
  const totals = [
    [numberText(report.ranks), plural(report.ranks, "rank")],
    [numberText(moves.length), `${plural(moves.length, "move")} in a run`],
    [bytesText(largest(report.received)), "to the busiest rank"],
    ...(report.memory ? [[bytesText(highestPeak), "on the fullest rank"]] : []),
  ];
  byId("totals").replaceChildren(...totals.map(([figure, meaning]) => html("div", {}, html("dt", {}, meaning), html("dd", {}, figure))));
  const name = report.source.split("/").findLast(Boolean) ?? "The program";
  byId("title").textContent = `${name} on ${totals[0].join(" ")}`;
  byId("title").title = report.source;
  document.title = `${byId("title").textContent} · Pirogue`;
}

function showFirstValue() {
  const id = firstValue();
  if (id >= 0) chooseOp(producers[id], id);
  else choose({});
}

views.push(revealChosen, showRows);
list.onscroll = showRows;
list.onkeydown = byId("search").onkeydown = onKey;
byId("search").oninput = search;
window.onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => choose({});
window.onhashchange = showFirstValue;
showTotals();
search();
showFirstValue();
