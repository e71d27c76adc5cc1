// One panel: its requests, its states, and when it is drawn.

import { controls } from "./controls.js";
import { fill, make, notice } from "./dom.js";
import { followGestures } from "./gestures.js";
import { angle, sources, whole } from "./numbers.js";
import { Overlay } from "./overlay.js";
import { Plot } from "./plot.js";
import { Sky } from "./sky.js";

const SETTLED_MS = 180; // after a move or a frame, until it is drawn with care

export class Panel {
  canvas = make("canvas", { tabIndex: 0, role: "img" });
  overlay = new Overlay(this);
  tally = make("span", { className: "tally" });
  #outside = make("small", { className: "outside", title: "They lie far from the rest. Zoom out to see them." });
  #notice = make("div", { className: "notice" });
  #meter = make("div", { className: "meter" });
  #page;
  /** @type {Frame | undefined} */
  #frame;
  /** What it last asked for. @type {Figure} */
  #figure = {};
  #isDue = false;
  #settling = 0;
  /** Counts the changes that a request depends on, but that the spec does not show. */
  #round = 0;
  #resizing = new ResizeObserver(() => this.#resized());

  /**
   * @param {Spec} spec
   * @param {string} lane
   * @param {Page} page
   * @param {import("./board.js").Board} board
   */
  constructor(spec, lane, page, board) {
    this.spec = spec;
    this.lane = lane;
    this.#page = page;
    this.board = board;
    /** @type {Chart} */
    this.chart = this.#newChart();
    const stage = make(
      "div",
      { className: "stage" },
      this.canvas,
      this.overlay.shapes,
      this.#notice,
      this.#outside,
      this.overlay.tip,
    );
    this.element = make("section", { className: "panel" }, controls(this, page), stage, this.#meter);
    this.element.dataset.kind = spec.kind;
    this.#show("loading", make("p", {}, "Loading…"));
    this.#resizing.observe(stage);
    followGestures(this, page);
  }

  get title() {
    const { kind, x, y } = this.spec;
    return kind === "sky" ? "Sky" : kind === "density" ? `${y} against ${x}` : `Histogram of ${x}`;
  }

  /** What it asks for; nothing while it has no room. */
  get request() {
    const { width, height } = this.chart.area;
    if (width < 10 || height < 10) return undefined;
    return {
      choice: { ...this.#page.choice(this.spec), columns: [] },
      figure: this.chart.figure(this.#page.overview?.size ?? null),
    };
  }

  /** Says whether it has asked for anything new. @param {boolean} urgent */
  sync(urgent) {
    const { request, spec } = this;
    if (!request) return false;
    // Bounds that a frame has found are passed on to later requests, but are no reason for one
    const axes = request.figure.axes?.map((axis, place) => ({ ...axis, range: place ? spec.yRange : spec.xRange }));
    const key = JSON.stringify([
      request.choice,
      { ...request.figure, axes },
      this.#round,
      this.#page.overview?.ingesting,
    ]);
    if (!this.#page.link.want(this.lane, { type: "draw", ...request }, (frame) => this.#take(frame), urgent, key))
      return false;
    this.#page.status.begin(this.lane);
    this.element.dataset.state = "loading";
    this.element.dataset.figure = JSON.stringify((this.#figure = request.figure));
    this.#meter.style.transform = "scaleX(0.03)";
    return true;
  }

  /** @param {(chart: Chart) => void} change */
  move(change) {
    change(this.chart);
    this.#drawSoon();
    this.board.moved(this);
  }

  /** @param {Brush | undefined} brush */
  brush(brush) {
    this.spec.brush = brush;
    this.overlay.draw();
    this.board.brushed(this);
  }

  reset() {
    this.move(() => Object.assign(this.spec, { xRange: undefined, yRange: undefined, view: undefined }));
  }

  /** For changes after which the picture at hand means nothing. @param {Partial<Spec>} changes */
  restart(changes) {
    Object.assign(this.spec, changes);
    [this.chart, this.#frame] = [this.#newChart(), undefined];
    this.#round++;
    this.#show("loading", make("p", {}, "Loading…"));
    this.#resized();
  }

  /** With another theme or shading. */
  recolour() {
    if (this.#frame) this.chart.accept(this.#frame, this.#page.theme);
    this.#draw(false);
  }

  /** Says whether a source is there. @param {Pair} at */
  pick(at) {
    const { dots } = this.chart;
    const dot = dots?.nearest(at);
    if (!dots || dot === undefined) return false;
    this.#page.inspect(
      dots.request,
      dot,
      [this.spec.y, this.spec.x, this.spec.colour].flatMap((text) => text ?? []),
    );
    this.overlay.picked = [dots.x[dot], dots.y[dot]];
    this.overlay.draw();
    return true;
  }

  close() {
    this.#resizing.disconnect();
    this.#page.link.cancel(this.lane);
    this.#page.status.forget(this.lane);
    this.element.remove();
  }

  #newChart() {
    return this.spec.kind === "sky" ? new Sky(this.spec) : new Plot(this.spec);
  }

  #resized() {
    this.chart.resize(this.canvas.clientWidth, this.canvas.clientHeight);
    this.#draw(true);
    this.board.resized();
  }

  /** @param {Frame} frame */
  #take(frame) {
    this.#page.status.take(frame);
    if (frame.error) return this.#show("error", ...notice("This cannot be drawn", frame.error));
    if (!this.chart.accept(frame, this.#page.theme)) return this.#page.sync();
    this.#frame = frame;
    const isEmpty = frame.exact && !frame.rows;
    const cure = "Zoom out, or loosen the criterion and brushes.";
    this.#show(frame.exact ? "exact" : "refining", isEmpty && make("div", {}, ...notice("No sources in view", cure)));
    const radius = this.#figure.disc?.[2];
    const about = frame.exact || this.#page.overview?.ingesting ? "" : "about ";
    fill(
      this.tally,
      about + whole(frame.rows),
      make("span", {}, ` ${sources(frame.rows)}`),
      radius ? ` within ${angle(radius)}` : "",
    );
    this.#outside.textContent = frame.outside ? `${about}${whole(frame.outside)} outside` : "";
    this.canvas.ariaLabel = `${this.title}: ${this.tally.textContent}`;
    this.#meter.style.transform = `scaleX(${frame.exact ? 0 : Math.max(frame.fraction, 0.03)})`;
    this.#draw(true);
    this.element.dispatchEvent(new CustomEvent("frame", { bubbles: true }));
  }

  /**
   * @param {string} state
   * @param {import("./dom.js").Child[]} words
   */
  #show(state, ...words) {
    this.element.dataset.state = state;
    this.tally.textContent = this.#outside.textContent = "";
    this.#meter.style.transform = "scaleX(0)";
    fill(this.#notice, ...words);
  }

  #drawSoon() {
    if (!this.#isDue) requestAnimationFrame(() => this.#isDue && this.#draw(true));
    this.#isDue = true;
  }

  /** @param {boolean} isHurried */
  #draw(isHurried) {
    const { canvas, chart } = this;
    const [context, { theme }] = [canvas.getContext("2d", { alpha: false }), this.#page];
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
      Math.round(size * devicePixelRatio),
    );
    this.#isDue = false;
    clearTimeout(this.#settling);
    if (!context) return;
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.reset();
    context.fillStyle = theme.panel;
    context.fillRect(0, 0, width, height);
    if (chart.area.width < 10 || chart.area.height < 10) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${theme.font}`;
    chart.draw(context, theme, isHurried);
    this.overlay.draw();
    if (isHurried && this.spec.kind === "sky" && !chart.dots && this.#frame?.exact) {
      this.#settling = setTimeout(() => this.#draw(false), SETTLED_MS);
    }
  }
}
