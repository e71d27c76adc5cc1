// What lies over a panel's picture, and changes without its being drawn again: the brush, rings and the readout.

import { fill, make, shape } from "./dom.js";
import { holds, pathOf } from "./graticule.js";

export class Overlay {
  #brush = shape("path", { class: "brush" });
  #rings = ["ring", "ring picked"].map((name) => shape("circle", { class: name }));
  #isMovable = false;
  shapes = shape("svg", {}, this.#brush, ...this.#rings);
  tip = make("div", { className: "tip", hidden: true });
  /** The position of the source that is being inspected. @type {Pair | undefined} */
  picked;

  /** @param {import("./panel.js").Panel} panel */
  constructor(panel) {
    this.panel = panel;
  }

  draw() {
    const { chart, spec } = this.panel;
    const [lines, { left, top, width, height }, { dots }] = [
      spec.brush ? chart.outline(spec.brush) : [],
      chart.area,
      chart,
    ];
    this.shapes.style.clipPath = `path("M${left - 1} ${top - 1}h${width + 2}v${height + 2}h${-width - 2}z")`;
    this.#brush.setAttribute("d", pathOf(lines.filter((line) => line.flat().every(Number.isFinite))));
    this.#brush.classList.toggle("broken", spec.kind === "sky" && lines.length > 1);
    // One that fills the panel would leave nowhere to pan by
    this.#isMovable =
      lines.length === 1 && !spec.brush?.values && lines[0].every((point) => holds(chart.area, point, 2));
    const dot = dots?.x.findIndex((x, place) => x === this.picked?.[0] && dots.y[place] === this.picked[1]) ?? -1;
    this.#ring(1, dot < 0 ? undefined : dot);
  }

  /** @param {Pair} at */
  isOnBrush(at) {
    return this.#isMovable && this.#brush.isPointInFill(new DOMPoint(...at));
  }

  /** @param {Pair} [at] */
  hover(at) {
    const { chart, canvas } = this.panel;
    const isInside = at && holds(chart.area, at);
    const dot = isInside ? chart.dots?.nearest(at) : undefined;
    const lines = isInside ? chart.readout(at, dot) : [];
    canvas.dataset.over = dot !== undefined ? "dot" : isInside && this.isOnBrush(at) ? "brush" : "";
    this.#ring(0, dot);
    this.tip.hidden = !lines.length;
    if (!at || !lines.length) return;
    fill(
      this.tip,
      ...lines.flatMap(([name, value]) => [make("span", { className: "faint" }, name), make("b", {}, value.trim())]),
    );
    const [x, y] = [
      [at[0], this.tip.offsetWidth, canvas.clientWidth],
      [at[1], this.tip.offsetHeight, canvas.clientHeight],
    ].map(([own, size, room]) => (own + size + 20 > room ? Math.max(own - size - 14, 0) : own + 14));
    this.tip.style.translate = `${Math.round(x)}px ${Math.round(y)}px`;
  }

  /**
   * @param {number} place
   * @param {number | undefined} dot
   */
  #ring(place, dot) {
    const at = dot === undefined ? undefined : this.panel.chart.dots?.placeOf(dot);
    const [cx, cy, r] = at?.every(Number.isFinite) ? [...at, 6] : [0, 0, 0];
    for (const [name, value] of Object.entries({ cx, cy, r })) this.#rings[place].setAttribute(name, String(value));
  }
}
