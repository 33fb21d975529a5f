// The chosen tensor: its blocks, the mesh in the colours of those blocks, and where it comes from.
"use strict";

const PICTURE_HEIGHT = 220;  // as page.css has it
const PALETTE = ["#9cc4f7", "#f9c784", "#9bdcbf", "#f5a9b8", "#c5b3f0", "#f1e28a", "#92d9e6", "#d3bba6"];
const MOST_LINKS = 6;

const MOVES_IN_WORDS = {
  all_reduce: "Each rank holds one term of the result. They combine their terms, and all get the whole.",
  reduce_scatter: "Each rank holds one term of the result. They combine their terms, and each keeps one block.",
  all_gather: "Each rank collects the blocks that the others hold.",
  all_to_all: "The ranks trade parts, so that the tensor is cut along another dim.",
  broadcast: "One rank sends the tensor to the others.",
  send_recv: "Each rank fetches the parts that it lacks from ranks that hold them.",
};

// The index of a place in row-major order, and the reverse.
const flattened = (place, sizes) => place.reduce((index, at, i) => index * sizes[i] + at, 0);

function unflattened(index, sizes) {
  const place = [];
  for (let i = sizes.length - 1; i >= 0; index = Math.floor(index / sizes[i--])) place[i] = index % sizes[i];
  return place;
}

const sizesOf = (mesh) => mesh.axes.map((axis) => axis.size);

// By dim, which of its pieces lies at a position of the mesh.
function shardsAt(blocks, position) {
  const sizes = sizesOf(report.meshes[blocks.mesh]);
  const place = unflattened(position, sizes);
  return blocks.axes.map((axes) => flattened(axes.map((axis) => place[axis]), axes.map((axis) => sizes[axis])));
}

const boxOf = (blocks, shards) => shards.map((shard, dim) => report.cuts[blocks.cuts[dim]].slice(shard, shard + 2));
const extentsOf = (box) => box.map(([begin, end]) => end - begin);
const boxText = (box) => `[${box.map((range) => range.join(":")).join(", ")}]`;

function colourOf(blocks, shards) {
  const index = flattened(shards, piecesOf(blocks));
  const count = product(piecesOf(blocks));
  // Of many blocks, neighbours get near hues and alternate in lightness.
  return count <= PALETTE.length ? PALETTE[index] : `hsl(${215 + (300 * index) / count} 68% ${index % 2 ? 82 : 73}%)`;
}

function label(x, y, text, style = "", turned = false) {
  return svg("text", { x, y, class: style, ...(turned ? { transform: `rotate(-90 ${x} ${y})` } : {}) }, text);
}

const fits = (text, width) => text.length * 6.4 + 6 <= width;

function picture(width, description) {
  const onclick = ({ target }) => target.dataset.rank && choose({ rank: Number(target.dataset.rank) });
  const stripe = svg("rect", { width: 3, height: 9, fill: "#fff", opacity: 0.55 });
  const hatch = { id: "hatch", width: 9, height: 9, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" };
  return svg("svg", { viewBox: `0 0 ${width} ${PICTURE_HEIGHT}`, role: "img", "aria-label": description, onclick },
    svg("pattern", hatch, stripe));
}

// One block, or one rank in the colour of its block. Stripes mean that it is only a term.
function tile(blocks, shards, area, rank, title) {
  const gap = Math.min(area.width, area.height) < 10 ? 0 : 1.5;
  const shape = { x: area.x + gap, y: area.y + gap, width: area.width - 2 * gap, height: area.height - 2 * gap, rx: 3 * gap };
  if (gap === 0) shape["shape-rendering"] = "crispEdges";  // or the seams between small tiles shimmer
  const empty = Boolean(blocks) && product(extentsOf(boxOf(blocks, shards))) === 0;
  const paint = empty ? { class: "empty" } : { fill: blocks ? colourOf(blocks, shards) : PALETTE[0] };
  const nodes = [svg("rect", { ...shape, ...paint, "data-rank": rank }, svg("title", {}, title))];
  if (blocks?.partial && !empty) nodes.push(svg("rect", { ...shape, class: "hatch", fill: "url(#hatch)" }));
  return { nodes, empty, outline: () => svg("rect", { ...shape, class: "outline" }) };
}

// Where the pieces of a dim lie along `length` pixels. An empty piece keeps a little room, to be seen.
function spansOf(blocks, dim, start, length) {
  const edges = dim < 0 ? [0, 1] : report.cuts[blocks.cuts[dim]];
  const sizes = edges.slice(1).map((end, i) => end - edges[i]);
  const least = Math.max(largest(sizes), 1) * 0.45;
  const scale = length / sum(sizes.map((size) => size || least));
  return sizes.map((size, i) => {
    const span = { start, length: (size || least) * scale, text: `${edges[i]}:${edges[i + 1]}` };
    start += span.length;
    return span;
  });
}

function dimCaption(blocks, dim) {
  const names = blocks.axes[dim].map((axis) => report.meshes[blocks.mesh].axes[axis].name);
  const cut = piecesOf(blocks)[dim] > 1 ? `cut along ${names.join(", then ")}` : "whole";
  return `dim ${dim}: ${numberText(report.cuts[blocks.cuts[dim]].at(-1))}, ${cut}`;
}

function blocksFigure(id, heading, width) {
  const { blocks, sharding } = distributionOf(id);
  const caption = html("figcaption", {}, html("b", {}, heading), " ", heading === "Blocks" ? "and who holds them" : sharding);
  if (!blocks) return html("figure", {}, caption, html("p", { class: "quiet" }, "Its sizes are not known before a run."));

  const { down, across } = blocks;
  const { ranks } = report.meshes[blocks.mesh];
  const pieces = piecesOf(blocks);
  const holders = grouped(ranks.keys(), (position) => flattened(shardsAt(blocks, position), pieces));
  // A picture has two dims. Along any other that is cut, it shows the chosen rank's piece.
  const slice = shardsAt(blocks, Math.max(ranks.indexOf(chosen.rank), 0));
  const hidden = [...pieces.keys()].filter((dim) => dim !== down && dim !== across && pieces[dim] > 1);
  for (const dim of hidden) caption.append(`, at ${boxOf(blocks, slice)[dim].join(":")} of dim ${dim}`);
  if (hidden.length > 0) caption.append(". Choose another rank to see its part.");

  const left = down < 0 ? 2 : 34;
  const top = down < 0 ? 84 : 34;
  const height = down < 0 ? 84 : PICTURE_HEIGHT - top - 2;
  const rows = spansOf(blocks, down, top, height);
  const columns = spansOf(blocks, across, left, width - left - 2);
  const image = picture(width, distributionOf(id).words);
  if (across >= 0) image.append(label((left + width) / 2, top - 25, dimCaption(blocks, across)));
  if (down >= 0) image.append(label(8, top + height / 2, dimCaption(blocks, down), "", true));
  if (columns.length > 1 && columns.every((span) => fits(span.text, span.length + 6))) {
    image.append(...columns.map((span) => label(span.start + span.length / 2, top - 8, span.text)));
  }
  if (rows.length > 1 && rows.every((span) => fits(span.text, span.length + 6))) {
    image.append(...rows.map((span) => label(left - 8, span.start + span.length / 2, span.text, "", true)));
  }

  let outline;
  rows.forEach((row, i) => columns.forEach((column, j) => {
    const shards = slice.map((shard, dim) => (dim === down ? i : dim === across ? j : shard));
    const box = boxOf(blocks, shards);
    const held = holders.get(flattened(shards, pieces)).map((position) => ranks[position]);
    const area = { x: column.start, y: row.start, width: column.length, height: row.length };
    const block = tile(blocks, shards, area, held[0], `${ranksText(held)}: ${boxText(box)}`);
    image.append(...block.nodes);
    if (held.includes(chosen.rank)) outline = block.outline();

    const who = [ranksText(held), ranksText(held).replace(/^ranks? /, "")].find((text) => fits(text, area.width));
    const details = block.empty ? ["empty"] : [extentsOf(box).join("×") || "scalar", blocks.partial && `partial ${blocks.partial}`];
    const lines = [who, ...details.filter((text) => text && fits(text, area.width))].slice(0, who ? Math.floor(area.height / 17) : 0);
    lines.forEach((text, line) => {
      const y = area.y + area.height / 2 + 15 * (line - (lines.length - 1) / 2);
      image.append(label(area.x + area.width / 2, y, text, `${block.empty ? "" : "inside"} ${line === 0 ? "strong" : ""}`));
    });
  }));
  if (outline) image.append(outline);
  return html("figure", {}, caption, image);
}

const placeText = (mesh, position) =>
  unflattened(position, sizesOf(mesh)).map((at, axis) => `${mesh.axes[axis].name} ${at}`).join(", ");

function showMesh(blocks) {
  const mesh = report.meshes[blocks?.mesh ?? 0];
  const count = mesh.ranks.length;
  const axes = mesh.axes.map((axis) => `${axis.name}=${axis.size}`).join(" × ");
  byId("mesh-caption").replaceChildren(html("b", {}, report.meshes.length > 1 ? `Mesh @${mesh.name}` : "Mesh"),
    ` ${axes}`);

  // The last axis runs across and the others down. A very long and thin grid is folded.
  let columns = mesh.axes.at(-1)?.size ?? 1;
  const folded = count > 8 && Math.max(columns ** 2 / count, count / columns ** 2) > 8;
  if (folded) columns = 2 ** Math.ceil(Math.log2(count) / 2);
  const rows = Math.ceil(count / columns);
  const width = byId("mesh-picture").clientWidth || 210;
  const side = Math.min((width - 20) / columns, (PICTURE_HEIGHT - 40) / rows, 72);
  const left = (width + 16 - side * columns) / 2;
  const top = (PICTURE_HEIGHT - side * rows) / 2;
  const image = picture(width, `The ranks of the mesh ${axes}`);
  const names = mesh.axes.map((axis) => axis.name);
  if (count > 1) image.append(label(left + (side * columns) / 2, top - 9, folded ? "in order, row by row" : `${names.at(-1)} →`));
  if (count > 1) image.append(label(left + (side * columns) / 2, top + side * rows + 11, "same colour, same block"));
  if (rows > 1 && !folded) image.append(label(left - 9, top + (side * rows) / 2, `← ${names.slice(0, -1).join(", ")}`, "", true));

  let outline;
  mesh.ranks.forEach((rank, position) => {
    const area = { x: left + (position % columns) * side, y: top + Math.floor(position / columns) * side, width: side, height: side };
    const cell = tile(blocks, blocks && shardsAt(blocks, position), area, rank, `rank ${rank}: ${placeText(mesh, position)}`);
    image.append(...cell.nodes);
    if (rank === chosen.rank) outline = cell.outline();
    if (fits(String(report.ranks - 1), side)) {
      image.append(label(area.x + side / 2, area.y + side / 2, rank, `${cell.empty ? "" : "inside"} ${side > 36 ? "strong" : ""}`));
    }
  });
  if (outline) image.append(outline);
  byId("mesh-picture").replaceChildren(image);
}

function holdingText(blocks) {
  if (!blocks) return "holds all of it.";
  const mesh = report.meshes[blocks.mesh];
  const position = mesh.ranks.indexOf(chosen.rank);
  if (position < 0) return `is not in @${mesh.name}, and holds none of it.`;
  const box = boxOf(blocks, shardsAt(blocks, position));
  const bytes = product(extentsOf(box)) * blocks.elementBytes;
  const place = mesh.axes.length > 0 ? `(${placeText(mesh, position)}) ` : "";
  if (bytes === 0) return `${place}holds nothing: its block is empty.`;
  return `${place}holds ${blocks.partial ? "a term of " : ""}${box.length > 0 ? boxText(box) : "the scalar"}, ${bytesText(bytes)}.`;
}

function link(text, op, value) {
  const onclick = (event) => {
    event.preventDefault();
    chooseOp(op, value);
  };
  return html("a", { href: "#", onclick }, text);
}

function linkList(items, linkOf) {
  const nodes = items.slice(0, MOST_LINKS).flatMap((item, i) => (i > 0 ? [", ", linkOf(item)] : [linkOf(item)]));
  return items.length > MOST_LINKS ? [...nodes, ` and ${items.length - MOST_LINKS} more`] : nodes;
}

function showOrigin(op) {
  const toValue = (id) => link(nameOf(id), producers[id], id);
  const toOp = (index) => {
    const { results, name, move } = report.ops[index];
    return link(move?.kind ?? (results.length > 0 ? nameOf(results[0]) : name), index);
  };
  const siblings = [...op.results, ...op.arguments].filter((id) => id !== chosen.value);
  const call = html("code", {}, op.name, "(", ...linkList(op.operands, toValue), ")");
  const facts = {
    Why: op.move ? [op.move.reason] : [],
    "Follows from": op.move?.causes.map((cause) => html("div", {}, cause)) ?? [],
    Op: op.move ? [] : [call],
    With: op.move || !op.attrs ? [] : [html("code", {}, op.attrs)],
    Moves: op.move ? [toValue(op.operands[0]), `: up to ${bytesText(op.move.most)} to a rank`,
      op.move.repeats ? ", each time that its loop or branch runs" : ""] : [],
    "Also gives": linkList(siblings, toValue),
    "Read by": linkList(readers[chosen.value] ?? [], toOp),
    Source: op.location ? [op.location] : [],
  };
  byId("origin").replaceChildren(...Object.entries(facts).filter(([, nodes]) => nodes.length > 0)
    .flatMap(([term, nodes]) => [html("dt", {}, term), html("dd", {}, ...nodes)]));
}

function showTensor() {
  const op = report.ops[chosen.op];
  const distribution = chosen.value >= 0 ? distributionOf(chosen.value) : null;
  if (op) showOrigin(op);
  showMesh(distribution?.blocks);
  if (document.activeElement !== byId("rank")) byId("rank").value = chosen.rank;
  byId("tensor-name").className = op?.move ? "move" : "";
  byId("tensor-name").textContent = op?.move ? `${overAxes(op.move)} of ${op.move.value}`
    : distribution ? nameOf(chosen.value) : op?.name ?? "No ops";
  if (!distribution) {
    for (const id of ["tensor-tags", "tensor-words", "blocks", "holding"]) byId(id).replaceChildren();
    return;
  }

  const tags = [html("span", { class: "tag" }, distribution.type), shardingTag(chosen.value)];
  const isWindow = report.ops[producers[chosen.value]].name === "fetch_window";
  const words = [op.move ? MOVES_IN_WORDS[op.move.kind] : distribution.words];
  if (!op.move && report.values[chosen.value].annotated) words.push("The plan annotates it so.");
  if (isWindow) words.push("In place of its block, a rank then holds the window that the next op reads, such as the block and a border.");
  byId("tensor-tags").replaceChildren(...tags);
  byId("tensor-words").textContent = words.join(" ");
  byId("holding").textContent = isWindow ? "holds the window that its part of the next op reads." : holdingText(distribution.blocks);

  const shown = !op.move ? [[chosen.value, "Blocks"]] : isWindow ? [[op.operands[0], "Before"]]
    : [[op.operands[0], "Before"], [chosen.value, "After"]];
  const width = ((byId("blocks").clientWidth || 420) - 14 * (shown.length - 1)) / shown.length;
  byId("blocks").replaceChildren(...shown.map(([id, heading]) => blocksFigure(id, heading, width)));
}

byId("rank").max = report.ranks - 1;
byId("rank").oninput = ({ target }) => {
  if (target.value !== "" && target.validity.valid) choose({ rank: target.valueAsNumber });
};
byId("rank").onblur = ({ target }) => (target.value = chosen.rank);
views.push(showTensor);
