// The queue of report.html: search, sorting, each row's evidence, and a reviewer's marks.
// The data comes from report/queue.py. Users' text is only ever put into the page as text.
"use strict";

const byId = (id) => document.getElementById(id);
const copyOf = (id) => byId(id).content.cloneNode(true);
const data = JSON.parse(byId("queue-data").textContent);
const rows = data.rows.map(([place, id, rank, probability, saving, group, holds, isNew, reasons, kept]) => (
  { place, id, rank, probability, saving, group, holds, isNew, reasons, kept }
));
const view = { column: null, descending: false, group: null, start: 0, opened: new Set() };
const collator = new Intl.Collator("en", { numeric: true });
const YEAR = 365 * 86400;
const KEPT_COLUMNS = 3; // the rest show in a row's evidence

function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function written(number, digits = 0) {
  return number.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

// Marks: for each id, 1 for the costly class or 0, and the second at which it was made.

let marks = new Map();

function loadMarks() {
  try {
    marks = new Map(JSON.parse(localStorage.getItem(data.key)));
  } catch {
    byId("unkept").hidden = false;
  }
}

function changeMarks(change) {
  if (byId("unkept").hidden) loadMarks(); // another tab may have marked rows too
  change();
  try {
    localStorage.setItem(data.key, JSON.stringify([...marks]));
  } catch {
    byId("unkept").hidden = false;
  }
  showMarks();
}

const markOf = (id) => marks.get(id)?.[0];

function toggleMark(id, mark) {
  changeMarks(() => (markOf(id) === mark ? marks.delete(id) : marks.set(id, [mark, Math.floor(Date.now() / 1000)])));
}

function showMarks() {
  for (const button of byId("rows").querySelectorAll("[data-mark]")) {
    button.setAttribute("aria-pressed", markOf(button.value) === Number(button.dataset.mark));
  }
  byId("tally").textContent = `${written(marks.size)} of ${written(rows.length)} marked`;
  byId("save").disabled = byId("clear").disabled = marks.size === 0;
}

function markTime(made) {
  const { dated, end, zoned, ticks } = data.labels.times;
  if (!dated) return String(end);
  // Times with no zone are those on the reviewer's own clock.
  const now = zoned || ticks ? made : made - 60 * new Date(1000 * made).getTimezoneOffset();
  // A label from years after its data would be refused as a typo.
  const seconds = end !== null && (now < end || now > end + YEAR) ? end : now;
  if (ticks) return String(BigInt(seconds) * BigInt(ticks));
  return new Date(1000 * seconds).toISOString().slice(0, 19).replace("T", " ") + (zoned ? "Z" : "");
}

// As in flagged.csv, an apostrophe keeps a spreadsheet from running the text. --labels takes it off again.
function csvCell(text) {
  const safe = /^\s*[-=+@]/.test(text) && !/^-\d+$/.test(text) ? `'${text}` : text;
  return `"${safe.replaceAll('"', '""')}"`;
}

function saveMarks() {
  const { header, classes, times } = data.labels;
  const lines = rows.filter((row) => marks.has(row.id)).map((row) => {
    const [mark, made] = marks.get(row.id);
    return [row.id, classes[mark], ...(times ? [markTime(made)] : [])];
  });
  const text = [header, ...lines].map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
  const file = new Blob(["\ufeff", text], { type: "text/csv" }); // the mark tells every reader that it is UTF-8
  element("a", { href: URL.createObjectURL(file), download: "marks.csv" }).click();
}

// The columns. Each has a key to sort by, and perhaps a cell that shows more than the key.

function keptColumn(title, at) {
  const numeric = rows.every((row) => row.kept[at] === null || Number.isFinite(Number(row.kept[at])));
  const key = (row) => (numeric && row.kept[at] !== null ? Number(row.kept[at]) : row.kept[at]);
  return { title, kind: numeric ? "number" : "text", key, cell: (row) => [row.kept[at] ?? ""] };
}

function idCell(row) {
  const button = element("button", { className: "link", onclick: () => toggleEvidence(row, button) }, row.id);
  button.setAttribute("aria-expanded", view.opened.has(row));
  return row.isNew ? [button, " ", element("small", {}, "new")] : [button];
}

function caseCell(row) {
  return [element("button", { className: "link", onclick: () => showCase(row.group) }, written(row.group))];
}

function markCell(row) {
  const buttons = [...copyOf("marks").children];
  for (const button of buttons) {
    Object.assign(button, { value: row.id, onclick: () => toggleMark(row.id, Number(button.dataset.mark)) });
  }
  return buttons;
}

const columns = [
  { title: "#", kind: "number place", key: (row) => row.place, cell: (row) => [written(row.place)] },
  { title: "Id", kind: "text id", key: (row) => row.id, cell: idCell },
  { title: "Case", kind: "number", key: (row) => row.group, cell: caseCell },
  { title: "Probability", kind: "number", key: (row) => row.probability, cell: (row) => [written(row.probability, 3)] },
  { title: "Expected saving", kind: "number", key: (row) => row.saving, cell: (row) => [written(row.saving, 2)] },
  ...data.kept.slice(0, KEPT_COLUMNS).map(keptColumn),
  { title: "Main reason", kind: "text reason", key: (row) => row.reasons[0]?.[0] ?? null },
].filter((column) => rows.some((row) => column.key(row) !== null));
columns.push({ title: "Your mark", kind: "text mark", key: (row) => markOf(row.id) ?? null, cell: markCell });

// The table.

function compare(first, second) {
  const [a, b] = [view.column.key(first), view.column.key(second)];
  if (a === null || b === null) return (a === null) - (b === null); // blanks come last either way
  const order = typeof a === "number" ? a - b : collator.compare(a, b);
  return view.descending ? -order : order;
}

function chosenRows() {
  const sought = byId("search").value.trim().toLowerCase();
  const which = byId("which").value;
  const isExact = (row) => row.id.toLowerCase() === sought;
  return rows
    .filter((row) => row.id.toLowerCase().includes(sought))
    .filter((row) => view.group === null || row.group === view.group)
    .filter((row) => which === "all" || String(markOf(row.id) ?? "open") === which)
    .sort((first, second) => isExact(second) - isExact(first) || compare(first, second));
}

function evidenceOf(row) {
  const piece = copyOf("evidence").firstElementChild;
  const part = (selector) => piece.querySelector(selector);
  const small = (text) => element("small", {}, text);
  piece.cells[0].colSpan = columns.length;
  part(".reasons").append(...row.reasons.map(([words, effect]) => element("li", {}, words, " ", small(effect))));
  part(".kept").append(...data.kept.map((name, at) => element("span", {}, small(name), " ", row.kept[at] ?? "blank")));
  part(".rank").textContent = written(row.rank);
  part(".id").textContent = /^[\w.:/@+-]+$/.test(row.id) ? row.id : `'${row.id.replaceAll("'", "'\\''")}'`;
  for (const words of piece.querySelectorAll("[data-holds]")) words.hidden = words.dataset.holds !== String(row.holds);
  return piece;
}

function toggleEvidence(row, button) {
  const body = button.closest("tbody");
  if (view.opened.delete(row)) {
    body.lastElementChild.remove();
  } else {
    view.opened.add(row);
    body.append(evidenceOf(row));
  }
  button.setAttribute("aria-expanded", view.opened.has(row));
}

function bodyOf(row) {
  const cells = columns.map((column) => {
    const cell = element("td", { className: column.kind }, ...(column.cell?.(row) ?? [column.key(row) ?? ""]));
    cell.dataset.title = column.title;
    return cell;
  });
  return element("tbody", {}, element("tr", {}, ...cells), ...(view.opened.has(row) ? [evidenceOf(row)] : []));
}

function show(start = 0) {
  const chosen = chosenRows();
  const shown = chosen.slice(start, start + data.page);
  const table = byId("rows");
  view.start = start;
  for (const body of [...table.tBodies]) body.remove();
  table.append(...shown.map(bodyOf));
  columns.forEach((column, at) => {
    const order = view.descending ? "descending" : "ascending";
    table.rows[0].cells[at].setAttribute("aria-sort", column === view.column ? order : "none");
  });
  byId("count").textContent = shown.length
    ? `${written(start + 1)} to ${written(start + shown.length)} of ${written(chosen.length)}`
    : `No row ${data.whole ? "of the queue" : "on this page"} matches.`;
  byId("one-case").hidden = view.group === null;
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + data.page >= chosen.length;
  showMarks();
}

// Rows that were just marked may have left the choice, so the next page starts at the first row that was not shown.
function turn(forward) {
  const shown = new Set([...byId("rows").querySelectorAll("[data-mark]")].map((button) => button.value));
  const chosen = chosenRows();
  const stayed = chosen.slice(view.start, view.start + data.page).filter((row) => shown.has(row.id)).length;
  show(forward ? view.start + stayed : Math.max(0, view.start - data.page));
  byId("queue").scrollIntoView();
}

function sortBy(column) {
  view.descending = column === view.column ? !view.descending : ["Probability", "Expected saving"].includes(column.title);
  view.column = column;
  show();
}

function showCase(group) {
  const bar = byId("one-case");
  view.group = group;
  byId("search").value = "";
  byId("which").value = "all";
  bar.querySelector("b").textContent = `Case ${group}`;
  Object.assign(bar.querySelector("a"), { href: `#case-${group}`, hidden: !byId(`case-${group}`) });
  show();
  byId("queue").scrollIntoView();
}

byId("rows").rows[0].append(...columns.map((column) => (
  element("th", { className: column.kind }, element("button", { onclick: () => sortBy(column) }, column.title))
)));
byId("search").oninput = () => {
  view.group = null; // an id is sought in the whole queue
  show();
};
byId("which").onchange = () => show();
byId("previous").onclick = () => turn(false);
byId("next").onclick = () => turn(true);
byId("save").onclick = saveMarks;
byId("clear").onclick = () => {
  if (!confirm("Remove every mark from this page?")) return;
  changeMarks(() => marks.clear());
  show();
};
byId("one-case").querySelector("button").onclick = () => showCase(null);
for (const link of document.querySelectorAll("[data-case]")) link.onclick = () => showCase(Number(link.dataset.case));
addEventListener("storage", () => {
  loadMarks();
  showMarks();
});

document.body.classList.add("running");
view.column = columns[0];
loadMarks();
show();
