// A panel's header: what it shows, and its options.

import { chooser, make, menu, tool } from "./dom.js";
import { attributeField } from "./picker.js";
import { positionOf, vectorOf } from "./sphere.js";

/** @typedef {import("./panel.js").Panel} Panel */

/** @type {Shade[]} */
const SHADES = ["log", "linear", "equalised"];

/**
 * @param {Panel} panel
 * @param {Page} page
 */
export function controls(panel, page) {
  const { spec } = panel;
  const axis = (/** @type {"x" | "y"} */ name) =>
    attributeField(page, `${name} axis`, spec[name] ?? "", (text) => {
      if (text)
        panel.restart({
          [name]: text,
          xRange: undefined,
          yRange: undefined,
          [`${name}Log`]: undefined,
          brush: undefined,
        });
    });
  const turn = (/** @type {number} */ place) => {
    const [galactic, { view }] = [place === 1, spec];
    const centre = view && view[2] < 150 && positionOf(vectorOf(view[0], view[1], spec.galactic), galactic);
    panel.restart({ galactic: galactic || undefined, view: centre ? [...centre, view[2]] : undefined });
  };
  const subjects = {
    sky: () => [make("h2", {}, "Sky"), chooser(["ICRS", "Galactic"], spec.galactic ? 1 : 0, turn)],
    density: () => [axis("y"), make("span", { className: "faint" }, "against"), axis("x")],
    histogram: () => [make("h2", {}, "Histogram"), axis("x")],
  };
  const options = tool("options", "Options");
  const header = make(
    "header",
    {},
    ...subjects[spec.kind](),
    panel.tally,
    tool("reset", "Reset the view", () => panel.reset()),
    tool("close", "Close this panel", () => panel.board.remove(panel)),
  );
  header.lastElementChild?.before(options);
  menu(options, "options", () => optionsOf(panel, page));
  return header;
}

/**
 * @param {Panel} panel
 * @param {Page} page
 */
function optionsOf(panel, page) {
  const { spec } = panel;
  /** @type {(name: "x" | "y", label: string) => HTMLElement} */
  const log = (name, label) => {
    const box = make("input", { type: "checkbox", checked: Boolean(spec[`${name}Log`]) });
    const keepsRange = spec.kind === "histogram" && name === "y";
    box.onchange = () =>
      panel.restart({
        [`${name}Log`]: box.checked || undefined,
        ...(keepsRange ? {} : { xRange: undefined, yRange: undefined }),
      });
    return make("label", { className: "row" }, box, label);
  };
  if (spec.kind === "histogram") return [log("x", "Logarithmic x axis"), log("y", "Logarithmic counts")];
  const colouring = `Colour by the ${spec.statistic ?? "mean"} of`;
  const colour = attributeField(page, colouring, spec.colour ?? "", (text) => {
    Object.assign(spec, { colour: text || undefined, statistic: text ? spec.statistic : undefined, shade: undefined });
    colour.closest("div")?.hidePopover();
    page.sync();
  });
  Object.assign(colour, { placeholder: "nothing: count the sources" }).style.width = "100%";
  const shade = (/** @type {number} */ place) => {
    spec.shade = SHADES[place];
    panel.recolour();
    page.sync();
  };
  return [
    make("h3", {}, colouring),
    colour,
    make("h3", {}, "Shading"),
    chooser(["Log", "Linear", "Equalised"], SHADES.indexOf(spec.shade ?? (spec.colour ? "linear" : "log")), shade),
    ...(spec.kind === "density"
      ? [make("h3", {}, "Axes"), log("x", "Logarithmic x axis"), log("y", "Logarithmic y axis")]
      : []),
  ];
}
