// The page. Its parts change the state and call `sync`, and each then asks the server for what it lacks.

import { Board } from "./board.js";
import { Criterion } from "./criterion.js";
import { byId, fill, icon, make, notice } from "./dom.js";
import { Drawer } from "./drawer.js";
import { Lineage } from "./lineage.js";
import { Link } from "./link.js";
import { offerExport } from "./sharing.js";
import { sourceDetails } from "./source.js";
import { addressOf, readState } from "./state.js";
import { Status } from "./status.js";
import { Summary } from "./summary.js";
import { Table } from "./table.js";
import { followTheme } from "./theme.js";

const ADDRESS_MS = 120; // browsers refuse more than a few changes of the URL in a second

const picker = /** @type {HTMLSelectElement} */ (byId("catalog"));
/** @type {string[]} */
let names = [];
let addressing = 0;

/** @type {Page} */
const page = {
  state: readState(),
  status: new Status(),
  isSelecting: false,
  link: new Link((state) => {
    document.body.dataset.link = state;
    page.status.showLink(state);
    if (state !== "open") return;
    if (!lineage.isOpen) drawer.close(); // a new server knows nothing of the source that was picked
    sync();
    listCatalogs();
  }),
  theme: followTheme(byId("theme"), (theme) => {
    page.theme = theme;
    for (const panel of board.panels) panel.recolour();
  }),
  sync,
  choice(without) {
    const { catalog, where, parameters, columns, panels = [] } = page.state;
    return {
      catalog,
      where,
      parameters,
      columns,
      brushes: panels.flatMap((spec) => (spec.brush && spec !== without ? [spec.brush] : [])),
    };
  },
  attributes: () => page.overview?.attributes ?? [],
  renewAttributes: () =>
    new Promise((resolve) => {
      const {
        overview,
        state: { catalog, parameters },
      } = page;
      if (!overview || overview.ingesting) return resolve();
      page.link.ask("attributes", { type: "open", catalog, parameters, shares: true }, ({ attributes }) => {
        overview.attributes = attributes ?? overview.attributes;
        resolve();
      });
    }),
  inspect(request, row, shown = []) {
    const choice = { ...page.choice(), columns: [...shown, ...page.state.columns] };
    drawer.open("Source", "click a value to see why", [sourceDetails(page.link, { choice, request, row })], () => {
      table.unpick();
      for (const { overlay } of board.panels) Object.assign(overlay, { picked: undefined }).draw();
    });
  },
};

const drawer = new Drawer();
const table = new Table(page);
const board = new Board(page, table.element);
const summary = new Summary(page, board);
const lineage = new Lineage(page, board, drawer);
const criterion = new Criterion(page);
offerExport(page, listCatalogs);

function sync() {
  const { catalog, parameters } = page.state;
  if (catalog) page.link.want("open", { type: "open", catalog, parameters }, takeOverview);
  for (const part of [board, summary, table, criterion, lineage]) part.sync();
  addressing ||= setTimeout(() => {
    addressing = 0;
    history.replaceState(null, "", addressOf(page.state));
  }, ADDRESS_MS);
}

/** @param {Overview} overview */
function takeOverview(overview) {
  if (overview.read !== undefined) return summary.showRead(overview.read);
  page.status.showIngest(Boolean(overview.ingesting));
  page.overview = overview.error ? undefined : overview;
  showWhole(...(overview.error ? notice(`${page.state.catalog} cannot be opened`, overview.error) : []));
  if (page.overview && !page.state.panels) Object.assign(page.state, structuredClone(overview.layout));
  sync();
}

/** In place of the panels. @param {import("./dom.js").Child[]} words */
function showWhole(...words) {
  fill(byId("whole-notice"), ...words).hidden = !words.length;
  document.body.dataset.ready = String(!words.length);
}

function listCatalogs() {
  page.link.ask("catalogs", { type: "catalogs" }, (answer) => {
    if (answer.error) return showWhole(...notice("The store cannot be read", answer.error));
    [names, lineage.cosmologies] = [answer.names, answer.cosmologies];
    if (!page.state.catalog && names.length) return load({ ...page.state, catalog: names[0] });
    if (!page.state.catalog) {
      showWhole(
        ...notice(
          "This store has no catalogs yet",
          "Start the explorer on a file, or make some with the demo:",
          make("code", {}, "targets explore galaxies.fits"),
          make("code", {}, "targets demo"),
        ),
      );
    }
    showName();
  });
}

function showName() {
  const { catalog } = page.state;
  const shown = names.includes(catalog) ? names : [catalog || "no catalog", ...names];
  fill(picker, ...shown.map((name) => make("option", { value: name, selected: name === catalog }, name)));
  document.title = catalog ? `${catalog} · Targets` : "Targets";
}

/** @param {State} state */
function load(state) {
  if (state.catalog !== page.state.catalog || !page.overview) {
    page.overview = undefined;
    showWhole(...notice("Loading…"));
    if (!lineage.isOpen) drawer.close();
  }
  page.state = state;
  for (const lane of ["open", "count", "rows"]) {
    page.link.cancel(lane);
    page.status.forget(lane);
  }
  showName();
  sync();
  if (!state.catalog) listCatalogs();
}

/** @param {boolean} isSelecting */
function setMode(isSelecting) {
  page.isSelecting = isSelecting;
  document.body.dataset.selecting = byId("mode-select").ariaPressed = String(isSelecting);
  byId("mode-pan").ariaPressed = String(!isSelecting);
}

for (const button of document.querySelectorAll("button")) {
  if (button.dataset.icon) button.prepend(icon(/** @type {any} */ (button.dataset.icon)));
}
showWhole(...notice("Loading…"));
byId("mode-pan").onclick = () => setMode(false);
byId("mode-select").onclick = () => setMode(true);
picker.onchange = () => {
  history.replaceState(null, "", addressOf(page.state));
  location.hash = addressOf({ catalog: picker.value, where: "", parameters: {}, columns: [] });
};
addEventListener("hashchange", (event) => load(readState(event.newURL)));
addEventListener("frame", () => lineage.isOpen && board.active?.element.dataset.state === "exact" && lineage.sync());
addEventListener("keydown", (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  if (
    target.matches("input, select") ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey ||
    document.querySelector(":popover-open")
  )
    return;
  const action = {
    "/": () => criterion.input.focus(),
    s: () => setMode(!page.isSelecting),
    l: () => byId("show-lineage").click(),
    Escape: () => drawer.close(),
  }[event.key];
  if (action) event.preventDefault();
  action?.();
});
