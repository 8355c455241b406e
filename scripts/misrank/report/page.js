// The address holds the tab and the open cell or figure. The history's state holds the rest.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const dialog = document.querySelector("dialog"), findings = all(".finding"), tabs = all(".tabs button");
const foldables = all("body > :not(dialog) details");
const tableStates = history.state?.tableStates ?? {};
let shownTab = null;

function remember() {
  history.replaceState({...history.state, tableStates, open: foldables.map(each => each.open)}, "");
}

function tableView(root, key, name, {columns, rows}) {
  const table = data.tables[name];
  return new TableView({
    root, table, state: tableStates[key] ??= {}, onChange: remember,
    columns: columns ?? table.columns.filter(column => !column.is_common),
    rows: rows ?? [...table.columns[0].codes.keys()],
  });
}

const views = all("[data-table]").map(each => tableView(each.querySelector(".rows"), each.id, each.dataset.table, {}));
const fitAll = (within = document) => all(".scroll:has(> .data)", within).forEach(fit);

function showTab(tab) {
  for (const each of all("[data-tabs]")) each.hidden = !each.dataset.tabs.split(" ").includes(String(tab));
  tabs.forEach((button, place) => button.ariaPressed = String(place === tab));
  tabs[tab]?.scrollIntoView({block: "nearest", inline: "nearest"});
  for (const view of views) {
    if (shownTab !== null) Object.assign(view.state, {scope: null, page: 0});
    view.tab = tab;
    view.render();
  }
  shownTab = tab;
  fitAll();
}

function openDialog(heading, contents) {
  dialog.querySelector("h3").textContent = heading;
  dialog.querySelector(".listing").replaceChildren(...contents);
  if (!dialog.open) dialog.showModal();
}

function showCell(button) {
  const {table, columns, rows} = data.cells[shownTab], listed = rows[button.dataset.title];
  const counts = button.querySelector("small").textContent.replaceAll("\n", "; ").replace("; of", " of");
  const verdict = make("p", [make("b", button.querySelector("b").textContent), `: ${counts}.`]);
  if (!listed.length) return openDialog(button.dataset.heading, [verdict, make("p", "It misranks no pair.")]);
  openDialog(button.dataset.heading, [verdict, findings[shownTab].querySelector("template").content.cloneNode(true)]);
  const [task, ...others] = data.tables[table].columns;
  const shown = others.filter(column => columns.includes(column.name));
  if (new Set(listed.map(row => task.codes[row])).size > 1) shown.unshift(task);
  if (data.tables[table].pairs) dialog.querySelector(".about").append(" Click a pair to see how its circuits differ.");
  const key = `${shownTab} ${button.dataset.title}`;
  tableView(dialog.querySelector(".rows"), key, table, {columns: shown, rows: listed}).render();
}

function showFigure(image) {
  const box = make("div", image.cloneNode(), {className: "scroll picture"});
  openDialog(image.alt, [box]);
  box.scrollLeft = (box.scrollWidth - box.clientWidth) / 2;
}

function showNode(button) {
  const explorer = button.closest(".node-explorer"), {node} = button.dataset;
  const wanted = all("[data-panel]", explorer).find(panel => panel.dataset.panel === node);
  if (!wanted) return;
  for (const panel of all("[data-panel]", explorer)) panel.hidden = panel !== wanted;
  for (const each of all(".node-map button", explorer)) each.ariaPressed = String(each.dataset.node === node);
  wanted.querySelector("h3").scrollIntoView({block: "nearest"});
}

function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const wanted = Number(place.get("tab")) - 1, tab = findings[wanted] ? wanted : 0;
  if (tab !== shownTab) showTab(tab);
  const cell = all(".grid button", findings[tab]).find(each => each.dataset.title === place.get("cell"));
  const image = document.getElementById(`figure-${place.get("figure")}`)?.querySelector("img");
  if (cell) showCell(cell);
  else if (image) showFigure(image);
  else dialog.close();
  remember();
}

function address(place) {
  return Object.assign(new URL(location.href), {hash: new URLSearchParams({tab: shownTab + 1, ...place})});
}

function go(place, opensDialog = false) {
  history.pushState({opensDialog}, "", address(place));
  route();
}

// Closing is going back, unless the page was opened with the dialog in its address.
function closeDialog() {
  dialog.close();
  if (history.state?.opensDialog) history.back();
  else history.replaceState(history.state, "", address({}));
}

document.addEventListener("click", event => {
  const target = event.target.closest("button, nav a, dialog");
  if (!target) return;
  if (target.matches(".tabs button")) go({tab: tabs.indexOf(target) + 1});
  else if (target.matches(".grid button")) go({cell: target.dataset.title}, true);
  else if (target.matches(".enlarge")) go({figure: target.closest(".figure").id.replace("figure-", "")}, true);
  else if (target.matches("[data-node]")) showNode(target);
  else if (target.matches("[data-save]")) saveTable(target.dataset.save);
  else if (target.matches(".close")) closeDialog();
  else if (target.matches("nav a")) {
    event.preventDefault();  // or the address would lose its tab
    document.querySelector(target.hash).scrollIntoView();
  }
});
dialog.addEventListener("cancel", event => {
  event.preventDefault();
  closeDialog();
});
dialog.addEventListener("click", event => {
  const {left, right, top, bottom} = dialog.getBoundingClientRect(), {clientX: x, clientY: y} = event;
  if (event.target === dialog && (x < left || x > right || y < top || y > bottom)) closeDialog();
});
for (const each of foldables) each.addEventListener("toggle", () => {
  fitAll(each);
  remember();
});
addEventListener("resize", () => fitAll());
addEventListener("popstate", route);

if (history.state?.open?.length === foldables.length) {
  foldables.forEach((each, place) => each.open = history.state.open[place]);
}
route();
