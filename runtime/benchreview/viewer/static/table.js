// The trial table. All rows are in the page, so that an exported site filters and sorts too. The address holds the state.
"use strict";
const STEP = 100;
let rows = [];
const form = document.getElementById("filters");
const table = document.getElementById("trials");
const state = new URLSearchParams(location.search);
const FACETS = ["job", "model", "task", "status"];
const SHOW = {
  divergent: (row) => row.divergent,
  disputed: (row) => row.dispute > 0,
  scored: (row) => row.person !== null,
  sampled: (row) => row.sampled,
  waiting: (row) => row.person === null,
};
const collator = new Intl.Collator("en", { numeric: true });
const limit = () => Number(state.get("rows")) || STEP;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function figure(value, signed = false) {
  const text = value === null ? "–" : (value < 0 ? "−" : signed && value > 0 ? "+" : "") + Math.abs(value).toFixed(1);
  return element("td", { className: value === null ? "n muted" : "n" }, text);
}

function line(row) {
  const pill = (word) => element("span", { className: `pill ${word}` }, word);
  const cost = row.cost === null ? "unknown" : `$${row.cost.toFixed(row.cost && row.cost < 0.1 ? 4 : 2)}`;
  return element(
    "tr",
    {},
    element("th", {}, element("a", { href: `trial/${row.id}/index.html` }, row.name), row.divergent && pill("divergent")),
    element("td", { className: "model" }, row.model),
    element("td", {}, pill(row.status), row.why && element("span", { className: "muted small" }, row.why)),
    ...[row.reward, row.judges, row.dispute, row.panel, row.person].map((value) => figure(value)),
    figure(row.gap, true),
    element("td", { className: "n" }, cost),
  );
}

function matching() {
  const words = (state.get("q") ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const facets = FACETS.filter((name) => state.get(name)).map((name) => [name, state.get(name)]);
  const shown = Object.hasOwn(SHOW, state.get("show")) ? SHOW[state.get("show")] : () => true;
  const text = (row) => `${row.name} ${row.model} ${row.job} ${row.why}`.toLowerCase();
  return rows.filter(
    (row) => shown(row) && facets.every(([name, value]) => row[name] === value) && words.every((word) => text(row).includes(word)),
  );
}

function draw() {
  const [column, down] = [state.get("sort") ?? "name", state.has("down")];
  const found = matching().sort(({ [column]: a }, { [column]: b }) => {
    if (a === null || b === null) return (a === null) - (b === null); // what is missing comes last either way
    return (typeof a === "string" ? collator.compare(a, b) : a - b) * (down ? -1 : 1);
  });
  table.tBodies[0].replaceChildren(...found.slice(0, limit()).map(line));
  for (const header of table.querySelectorAll("th[data-column]")) {
    header.ariaSort = header.dataset.column !== column ? null : down ? "descending" : "ascending";
  }
  const count = (number) => number.toLocaleString("en");
  document.getElementById("count").textContent = `${count(found.length)} of ${count(rows.length)}`;
  document.getElementById("shown").textContent = found.length
    ? `Showing ${count(Math.min(limit(), found.length))} of ${count(found.length)}. Scores are in points of 100.`
    : "No trial matches.";
  document.getElementById("more").hidden = found.length <= limit();
}

function change(name, value) {
  state.delete("rows");
  value ? state.set(name, value) : state.delete(name);
  history.replaceState(null, "", `?${state}`);
}

function load() {
  rows = JSON.parse(document.getElementById("rows").textContent);
  for (const name of FACETS) {
    const known = new Set([...form.elements[name].options].map((option) => option.value));
    const values = new Set([...rows.map((row) => row[name]), state.get(name)].filter((value) => value && !known.has(value)));
    form.elements[name].append(...[...values].sort(collator.compare).map((value) => new Option(value, value)));
  }
  for (const field of form.elements) field.value = state.get(field.name) ?? "";
  draw();
}

form.addEventListener("submit", (event) => event.preventDefault());
form.addEventListener("input", ({ target }) => {
  change(target.name, target.value);
  draw();
});
table.tHead.addEventListener("click", ({ target }) => {
  const header = target.closest("th");
  if (!header) return;
  change("down", (header.ariaSort ? header.ariaSort === "ascending" : header.classList.contains("n")) && "1");
  change("sort", header.dataset.column);
  draw();
});
document.getElementById("more").addEventListener("click", () => {
  change("rows", limit() + 4 * STEP);
  draw();
});
addEventListener("followed", load);
load();
