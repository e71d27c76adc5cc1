// A map of the sky. The server's cells are always in ICRS, and are turned here, so Galactic coordinates cost nothing.

import { Dots } from "./dots.js";
import { drawGraticule } from "./graticule.js";
import { cellFinder, cellWidth } from "./healpix.js";
import { angle, brief, clamp, rounded, titled, toStep } from "./numbers.js";
import { cellSize, cellValues, Shading } from "./shading.js";
import { circle, positionOf, Projection, RADIAN, separation, vectorOf, WHOLE_SKY } from "./sphere.js";

const [WIDEST, NARROWEST] = [Math.ceil(1.03 * WHOLE_SKY), 0.002];
const WIDEST_DISC = 58;
const MOST_CELLS = 400_000;

/** @implements {Chart} */
export class Sky {
  area = { left: 0, top: 0, width: 0, height: 0 };
  /** @type {Dots | undefined} */
  dots;
  /** @type {{frame: Frame, shading: Shading, find: (vector: Vector) => number} | undefined} */
  #shown;
  /** A catalog of one small field opens on that field. @type {Vector | undefined} */
  #fitted;
  #isFitting = true;
  #image = new OffscreenCanvas(1, 1);

  /** @param {Spec} spec */
  constructor(spec) {
    this.spec = spec;
  }

  get #projection() {
    const { galactic = false, view } = this.spec;
    return new Projection(view ?? this.#fitted ?? [galactic ? 0 : 180, 0, WIDEST], this.area, galactic);
  }

  /** @type {Chart["resize"]} */
  resize(width, height) {
    this.area = { left: 12, top: 2, width: width - 92, height: height - 14 };
  }

  /** @type {Chart["figure"]} */
  figure(size) {
    const { reach, scale, axes } = this.#projection;
    // A disc reaches well beyond the panel, so its cells are a little wider
    const cell = ((reach > WIDEST_DISC ? 1 : 1.3) * cellSize(this.area, size) * RADIAN) / scale;
    const radius = reach > WIDEST_DISC ? 180 : rounded(reach + cell, cell);
    const finest = Math.log(MOST_CELLS / 12 / Math.sin(radius / 2 / RADIAN) ** 2) / Math.log(4);
    const order = clamp(Math.min(Math.round(Math.log2(cellWidth(0) / cell)), Math.floor(finest)), 0, 22);
    const [ra, dec] = positionOf(axes[0]).map((own) => rounded(own, cell / 10));
    const { colour, statistic } = this.spec;
    return { colour, statistic, order, disc: radius < 180 ? [ra, dec, Math.min(radius, 60)] : undefined };
  }

  /** @type {Chart["accept"]} */
  accept(frame, theme) {
    const [find, shading] = [cellFinder(frame), new Shading(frame, this.spec.shade, theme)];
    if (this.#isFitting && !this.spec.view && frame.exact && this.#fit(frame, find)) return false;
    this.#shown = { frame, shading, find };
    this.dots = frame.x && new Dots(frame, shading, (ra, dec) => find(vectorOf(ra, dec)));
    return true;
  }

  /** @type {Chart["hold"]} */
  hold(isHeld) {
    this.#isFitting &&= !isHeld;
  }

  /** @type {Chart["draw"]} */
  draw(context, theme, isHurried) {
    const [projection, shown, { left, top, width, height }] = [this.#projection, this.#shown, this.area];
    if (!shown) return;
    const edge = new Path2D();
    edge.ellipse(
      projection.x,
      projection.y,
      2 * Math.SQRT2 * projection.scale,
      Math.SQRT2 * projection.scale,
      0,
      0,
      2 * Math.PI,
    );
    context.save();
    context.clip(new Path2D(`M${left} ${top}h${width}v${height}h${-width}z`));
    context.fillStyle = theme.plot;
    if (projection.reach < 180) context.fillRect(left, top, width, height);
    else context.fill(edge);
    if (this.dots) this.dots.draw(context, (ra, dec) => projection.pointOf(vectorOf(ra, dec)));
    else this.#drawCells(context, projection, shown, isHurried ? 2.5 : 1);
    context.strokeStyle = theme.line;
    if (projection.reach === 180) context.stroke(edge);
    drawGraticule(context, projection, theme);
    context.restore();
    const { frame, shading } = shown;
    const title = frame.means
      ? titled(`${frame.colour}`, frame.unit)
      : `sources per ${angle(cellWidth(frame.order), 2)} cell`;
    if (frame.rows) shading.drawBar(context, this.area, title, theme);
  }

  /** @type {Chart["pan"]} */
  pan(dx, dy) {
    const projection = this.#projection;
    const centre = projection.vectorAt(projection.x - dx, projection.y - dy);
    if (centre) this.#look(centre, projection.view[2]);
  }

  /** @type {Chart["zoom"]} */
  zoom(factor, at) {
    const before = this.#projection;
    const fixed = before.vectorAt(...at);
    this.#look(before.axes[0], clamp(before.view[2] / factor, NARROWEST, WIDEST));
    for (let turn = 0; fixed && turn < 3 && this.#projection.view[2] < WIDEST; turn++) {
      const [x, y] = this.#projection.pointOf(fixed);
      this.pan(at[0] - x, at[1] - y);
    }
  }

  /** A cone, drawn from its centre. @type {Chart["brushBetween"]} */
  brushBetween(from, to) {
    const [centre, edge] = [from, to].map((at) => this.#projection.vectorAt(...at));
    return centre && edge && this.#cone(centre, separation(centre, edge));
  }

  /** @type {Chart["brushMoved"]} */
  brushMoved({ cone }, dx, dy) {
    if (!cone) return undefined;
    const [x, y] = this.#projection.pointOf(vectorOf(cone[0], cone[1]));
    const centre = this.#projection.vectorAt(x + dx, y + dy);
    return centre && this.#cone(centre, cone[2]);
  }

  /** @type {Chart["outline"]} */
  outline({ cone }) {
    return cone && this.#shown ? this.#projection.lines(circle(cone)) : [];
  }

  /** @type {Chart["readout"]} */
  readout(at, dot) {
    const [projection, shown, { dots }] = [this.#projection, this.#shown, this];
    const vector = dots && dot !== undefined ? vectorOf(dots.x[dot], dots.y[dot]) : projection.vectorAt(...at);
    if (!vector || !shown) return [];
    const lines = positionOf(vector, projection.galactic).map((value, place) => {
      const text = dot === undefined ? toStep(value, RADIAN / projection.scale) : brief(Number(value.toFixed(6)), 9);
      return /** @type {[string, string]} */ ([(projection.galactic ? ["l", "b"] : ["RA", "Dec"])[place], `${text}°`]);
    });
    return dot === undefined ? [...lines, ...cellValues(shown.frame, shown.find(vector))] : lines;
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {Projection} projection
   * @param {{shading: Shading, find: (vector: Vector) => number}} shown
   * @param {number} step between the points that are looked up, in pixels
   */
  #drawCells(context, projection, { shading: { palette, levels }, find }, step) {
    const { left, top } = this.area;
    const [width, height] = [this.area.width, this.area.height].map((size) => Math.ceil(size / step));
    const pixels = new ImageData(width, height);
    const words = new Uint32Array(pixels.data.buffer);
    for (let row = 0; row < height; row++) {
      for (let column = 0; column < width; column++) {
        const vector = projection.vectorAt(left + (column + 0.5) * step, top + (row + 0.5) * step);
        const cell = vector ? find(vector) : -1;
        if (cell >= 0) words[row * width + column] = palette[levels[cell]];
      }
    }
    Object.assign(this.#image, { width, height }).getContext("2d")?.putImageData(pixels, 0, 0);
    context.drawImage(this.#image, left, top, width * step, height * step);
  }

  /**
   * @param {Vector} centre
   * @param {number} field
   */
  #look(centre, field) {
    const [longitude, latitude] = positionOf(centre, this.spec.galactic);
    const most = 90 * clamp((WIDEST - field) / (0.55 * WIDEST), 0, 1); // the whole sky is upright
    const step = field / 2e4;
    this.spec.view = [rounded(longitude, step), rounded(clamp(latitude, -most, most), step), rounded(field, step)];
  }

  /** @type {(centre: Vector, radius: number) => Brush} */
  #cone(centre, radius) {
    const step = RADIAN / this.#projection.scale;
    return {
      cone: /** @type {Vector} */ ([...positionOf(centre), Math.max(radius, step)].map((own) => rounded(own, step))),
    };
  }

  /**
   * Closes in on the sources, if they are in a small part of the picture. Says whether it did.
   * @param {Frame} frame
   * @param {(vector: Vector) => number} find
   */
  #fit({ x, y, counts, order, rows }, find) {
    const [projection, { left, top, width, height }] = [this.#projection, this.area];
    this.#isFitting = false;
    /** @type {Vector[]} */
    const filled = x && y ? Array.from(x, (ra, dot) => vectorOf(ra, y[dot])) : [];
    if (!x && counts.filter((count) => count > 0).length > counts.length / 4) return false;
    for (let point = 0; rows && !x && point < width * height; point++) {
      const vector = projection.vectorAt(left + (point % width), top + Math.floor(point / width));
      if (vector && counts[find(vector)] > 0) filled.push(vector);
    }
    if (!filled.length) return false;
    const sum = /** @type {Vector} */ (
      [0, 1, 2].map((axis) => filled.reduce((total, vector) => total + vector[axis], 0))
    );
    const [longitude, latitude] = positionOf(sum, projection.galactic);
    const centre = vectorOf(longitude, latitude, projection.galactic);
    const radius =
      filled.reduce((most, vector) => Math.max(most, separation(centre, vector)), 0) + (x ? 0 : cellWidth(order) / 2);
    const field = Math.max(2.15 * radius * Math.min(width / Math.min(width, height), 2), 0.05);
    if (field > 0.45 * projection.view[2] && (!this.#fitted || field > 0.85 * projection.view[2])) return false;
    this.#fitted = /** @type {Vector} */ ([longitude, latitude, field].map((own) => rounded(own, field / 1000)));
    this.#isFitting = !x;
    return true;
  }
}
