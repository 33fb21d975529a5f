// The report's data, what the reader has chosen in it, and helpers. Whatever comes from the model reaches the
// page as a text node, never as markup.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);

// `op` and `value` index the report's lists. `scope` is whose bytes the matrix shows: "run" or "move".
const chosen = { op: -1, value: -1, rank: 0, scope: "run" };
const views = [];

function choose(changes) {
  Object.assign(chosen, changes);
  for (const show of views) show();
}

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// A row of buttons of which one is pressed. `labels` is by key.
function showChoices(container, labels, current, onChoice) {
  const hadFocus = container.contains(document.activeElement);
  container.replaceChildren(...Object.entries(labels).map(([key, label]) =>
    html("button", { "aria-pressed": key === current, "data-key": key, onclick: () => onChoice(key) }, label)));
  if (hadFocus) container.querySelector('[aria-pressed="true"]')?.focus();
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const product = (numbers) => numbers.reduce((total, number) => total * number, 1);
const largest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
const numberText = (number) => number.toLocaleString("en-US");
const plural = (count, noun) => (count === 1 ? noun : noun + "s");

// Lists of `items` by what `keyOf` gives them, in the order of their first items.
function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function bytesText(bytes) {
  let unit = 0;
  for (; bytes >= 1024 && unit < 5; unit++) bytes /= 1024;
  return unit === 0 ? `${bytes} B` : `${bytes.toFixed(1)} ${" KMGTP"[unit]}iB`;
}

// "rank 3", "ranks 0, 2", "ranks 0–7", "ranks 0, 8 … 56", or "ranks 0, 1, 4 and 5 more".
function ranksText(unsorted) {
  const ranks = [...unsorted].sort((a, b) => a - b);
  const step = ranks[1] - ranks[0];
  const regular = ranks.every((rank, i) => rank === ranks[0] + i * step);
  let list = ranks.join(", ");
  if (regular && step === 1 && ranks.length > 2) list = `${ranks[0]}–${ranks.at(-1)}`;
  else if (ranks.length > 4 && regular) list = `${ranks[0]}, ${ranks[1]} … ${ranks.at(-1)}`;
  else if (ranks.length > 4) list = `${ranks.slice(0, 3).join(", ")} and ${ranks.length - 3} more`;
  return `${plural(ranks.length, "rank")} ${list}`;
}

const allRanks = Array.from({ length: report.ranks }, (_, rank) => rank);
const moves = report.ops.filter((op) => op.move).map((op) => op.move);
// A bare number would not look like a name.
const nameOf = (id) => report.values[id].name.replace(/^(?=[\d.]+$)/, "%");
const distributionOf = (id) => report.distributions[report.values[id].distribution];
const piecesOf = (blocks) => blocks.cuts.map((cut) => report.cuts[cut].length - 1);
const isSpread = ({ blocks }) => Boolean(blocks) && (blocks.partial !== "" || product(piecesOf(blocks)) > 1);
const overAxes = (move) => move.kind + (move.axes.length > 0 ? ` over ${move.axes.join(", ")}` : "");

function shardingTag(id) {
  const distribution = distributionOf(id);
  const { annotated } = report.values[id];
  const style = annotated ? "annotated" : isSpread(distribution) ? "split" : "";
  const title = (annotated ? "The plan annotates it. " : "") + distribution.words;
  return html("span", { class: `tag ${style}`, title }, isSpread(distribution) || report.meshes.length > 1 ? distribution.sharding : "whole");
}

const producers = [];
const readers = report.values.map(() => []);
report.ops.forEach((op, index) => {
  for (const id of [...op.results, ...op.arguments]) producers[id] = index;
  for (const id of new Set(op.operands)) readers[id].push(index);
});

function chooseOp(index, value) {
  const op = report.ops[index];
  choose({ op: index, value: value ?? op.results[0] ?? op.operands[0] ?? -1, scope: op.move ? "move" : "run" });
}
