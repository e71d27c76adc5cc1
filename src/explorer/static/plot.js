// A density plot or a histogram. Its frame is drawn wherever its own ranges lie, so a move shows at once.

import { COUNTS, drawAxes, Scale } from "./axes.js";
import { Dots } from "./dots.js";
import { brief, clamp, titled, toStep } from "./numbers.js";
import { cellSize, cellValues, Shading } from "./shading.js";

const RANGES = /** @type {const} */ (["xRange", "yRange"]);

/** @implements {Chart} */
export class Plot {
  area = { left: 0, top: 0, width: 0, height: 0 };
  /** @type {Dots | undefined} */
  dots;
  /** @type {Frame | undefined} */
  #frame;
  /** @type {Shading | undefined} */
  #shading;
  /** The bounds that were found, so that a brush elsewhere does not move the axes. @type {Pair[]} */
  #held = [];
  #image = new OffscreenCanvas(1, 1);

  /** @param {Spec} spec */
  constructor(spec) {
    this.spec = spec;
    this.isMap = spec.kind === "density";
  }

  /** @type {Chart["resize"]} */
  resize(width, height) {
    this.area = { left: 62, top: 6, width: width - 62 - (this.isMap ? 80 : 18), height: height - 50 };
  }

  /** @type {Chart["figure"]} */
  figure(size) {
    const { spec, area } = this;
    const cell = this.isMap ? cellSize(area, size) : Math.max(6, area.width / (10 + Math.sqrt(size ?? 1e9) / 2));
    const axes = [
      { of: spec.x ?? "", bins: area.width / cell, log: Boolean(spec.xLog) },
      { of: spec.y ?? "", bins: area.height / cell, log: Boolean(spec.yLog) },
    ];
    return {
      colour: spec.colour,
      statistic: spec.statistic,
      axes: axes.slice(0, this.isMap ? 2 : 1).map((axis, place) => ({
        ...axis,
        bins: clamp(Math.round(axis.bins), 1, 1024),
        range: spec[RANGES[place]] ?? this.#held[place],
      })),
    };
  }

  /** @type {Chart["accept"]} */
  accept(frame, theme) {
    this.#frame = frame;
    if (frame.exact && frame.rows && !this.#held.length) this.hold(true);
    if (!this.isMap) return true;
    const shading = (this.#shading = new Shading(frame, this.spec.shade, theme));
    const [across, up] = frame.axes;
    const pixels = new ImageData(across.bins, up.bins);
    const words = new Uint32Array(pixels.data.buffer);
    for (let cell = 0; cell < words.length; cell++) words[cell] = shading.palette[shading.levels[cell]];
    Object.assign(this.#image, { width: across.bins, height: up.bins }).getContext("2d")?.putImageData(pixels, 0, 0);
    // The frame keeps the sources' own longitudes, for the readout
    const [x, y] = [frame.x, frame.y].map((values, place) => {
      const { wraps, range } = frame.axes[place];
      return wraps ? values?.map((value) => wrapped(value, ...range)) : values;
    });
    this.dots = x && new Dots({ ...frame, x, y }, shading, (x, y) => this.#cellOf([x, y]));
    return true;
  }

  /** @type {Chart["hold"]} */
  hold(isHeld) {
    const frame = this.#frame;
    if (!isHeld) this.#held = [];
    else if (frame?.rows && !this.#held.length && !frame.axes[0].labels && !this.spec.xRange && !this.spec.yRange) {
      this.#held = frame.axes.map((axis) => axis.range);
    }
  }

  /** @type {Chart["draw"]} */
  draw(context, theme) {
    const [frame, scales, { left, top, width, height }] = [this.#frame, this.#scales(), this.area];
    if (!frame) return;
    const [x, y] = scales;
    drawAxes(context, this.area, scales, theme);
    context.save();
    context.clip(new Path2D(`M${left} ${top}h${width}v${height}h${-width}z`));
    const [first, last] = frame.axes[0].range.map((end) => x.pixel(end));
    if (this.dots) {
      this.dots.draw(context, (across, up) => [x.pixel(across), y.pixel(up)]);
    } else if (this.isMap) {
      const [lowest, highest] = frame.axes[1].range.map((end) => y.pixel(end));
      context.transform(last - first, 0, 0, highest - lowest, first, lowest);
      context.imageSmoothingEnabled = false;
      context.drawImage(this.#image, 0, 0, 1, 1);
    } else {
      const step = (last - first) / frame.counts.length;
      const gap = Math.sign(step) * (frame.axes[0].labels ? Math.abs(step) / 5 : Math.abs(step) > 4 ? 1 : 0);
      context.fillStyle = theme.bar;
      frame.counts.forEach((count, bin) => {
        const [from, to] = [bin, bin + 1].map((edge) => Math.round(first + edge * step));
        if (count > 0)
          context.fillRect(
            from + Math.floor(gap / 2),
            top + height,
            to - from - gap,
            Math.min(y.pixel(count) - top - height, -1),
          );
      });
    }
    context.restore();
    const title = frame.means ? titled(`${frame.colour}`, frame.unit) : "sources per pixel";
    if (frame.rows) this.#shading?.drawBar(context, this.area, title, theme);
  }

  /** @type {Chart["pan"]} */
  pan(dx, dy) {
    this.#move([(x) => x - dx, (y) => y - dy]);
  }

  /** Over an axis, only that one. @type {Chart["zoom"]} */
  zoom(factor, [x, y]) {
    const factors = [x < this.area.left && this.isMap ? 1 : factor, y > this.area.top + this.area.height ? 1 : factor];
    this.#move([x, y].map((fixed, place) => (/** @type {number} */ pixel) => fixed + (pixel - fixed) / factors[place]));
  }

  /** @type {Chart["brushBetween"]} */
  brushBetween(from, to) {
    const scales = this.#scales().slice(0, this.isMap ? 2 : 1);
    if (!scales.length) return undefined;
    const spans = scales.map((scale, place) => {
      const ends = [scale.start, scale.end];
      const [low, high] = scale.between(
        [from, to].map((at) => clamp(at[place], Math.min(...ends), Math.max(...ends))),
        1,
      );
      return { of: scale.axis.name, low, high, wraps: Boolean(scale.axis.wraps) };
    });
    const [{ of, low, high }, { labels }] = [spans[0], scales[0].axis];
    return labels ? { of, values: labels.filter((_, place) => place + 1 > low && place < high) } : { spans };
  }

  /** @type {Chart["brushMoved"]} */
  brushMoved(brush, dx, dy) {
    if (!brush.spans) return brush;
    const [first, , opposite] = this.outline(brush)[0];
    const { left, top, width, height } = this.area;
    const [[x, y], [farX, farY]] = [first, opposite];
    dx = clamp(dx, left - Math.min(x, farX), left + width - Math.max(x, farX));
    dy = clamp(dy, top - Math.min(y, farY), top + height - Math.max(y, farY));
    return this.brushBetween([x + dx, y + dy], [farX + dx, farY + dy]);
  }

  /** @type {Chart["outline"]} */
  outline({ spans, values }) {
    const [x, y] = this.#scales();
    if (!x) return [];
    const chosen = (x.axis.labels ?? []).flatMap((label, place) =>
      values?.includes(label) ? [[x.pixel(place), x.pixel(place + 1)]] : [],
    );
    const heights = spans?.[1] ? y.stretches(spans[1]) : [[y.start, y.end]];
    return (spans ? x.stretches(spans[0]) : chosen).flatMap(([left, right]) =>
      heights.map(
        ([top, bottom]) =>
          /** @type {Pair[]} */ ([
            [left, top],
            [right, top],
            [right, bottom],
            [left, bottom],
            [left, top],
          ]),
      ),
    );
  }

  /** @type {Chart["readout"]} */
  readout(at, dot) {
    const [frame, scales] = [this.#frame, this.#scales()];
    if (!frame) return [];
    const values =
      dot === undefined
        ? scales.map((scale, place) => scale.value(at[place]))
        : [frame.x?.[dot] ?? NaN, frame.y?.[dot] ?? NaN];
    const cell = this.#cellOf(values);
    const lines = frame.axes.map((axis, place) => {
      const step = scales[place].value(at[place] + 1) - scales[place].value(at[place]);
      let text = dot === undefined ? toStep(values[place], step) : brief(values[place], 7);
      if (!this.isMap && cell >= 0) {
        const bins = new Scale({ ...axis, reversed: false }, axis.range, [0, axis.bins]);
        text = axis.labels
          ? (axis.labels[cell] ?? "null")
          : [cell, cell + 1].map((edge) => toStep(bins.value(edge), step)).join(" to ");
      }
      return /** @type {[string, string]} */ ([axis.name, `${text} ${axis.unit ?? ""}`]);
    });
    return dot === undefined ? [...lines, ...cellValues(frame, cell)] : lines;
  }

  /** @param {((pixel: number) => number)[]} origins */
  #move(origins) {
    this.hold(true);
    const scales = this.#scales().slice(0, this.isMap ? 2 : 1);
    scales.forEach((scale, place) => (this.spec[RANGES[place]] = scale.moved(origins[place])));
  }

  /** -1 outside the frame. @param {number[]} values */
  #cellOf(values) {
    return (this.#frame?.axes ?? []).reduceRight((cell, { range: [low, high], bins, log }, place) => {
      const share = log ? Math.log(values[place] / low) / Math.log(high / low) : (values[place] - low) / (high - low);
      return cell >= 0 && share >= 0 && share <= 1 ? cell * bins + Math.min(Math.floor(share * bins), bins - 1) : -1;
    }, 0);
  }

  /** None before the first frame. */
  #scales() {
    const [frame, { left, top, width, height }] = [this.#frame, this.area];
    if (!frame) return [];
    const tallest = this.isMap ? 0 : Math.max(...frame.counts, 1);
    const log = this.spec.yLog;
    /** @type {FrameAxis} */
    const counts = { name: COUNTS, range: log ? [0.5, 2 * tallest] : [0, 1.06 * tallest], bins: 1, log };
    /** @type {Pair[]} */
    const pixels = [
      [left, left + width],
      [top + height, top],
    ];
    return [frame.axes[0], frame.axes[1] ?? counts].map(
      (axis, place) => new Scale(axis, this.spec[RANGES[place]] ?? this.#held[place] ?? axis.range, pixels[place]),
    );
  }
}

/** @type {(longitude: number, low: number, high: number) => number} */
const wrapped = (longitude, low, high) =>
  longitude >= low && longitude <= high ? longitude : longitude + 360 * Math.ceil((low - longitude) / 360);
