// From a frame's values to colours, and the colour bar that is true for them.

import { brief, clamp, compact, rounded, ticks } from "./numbers.js";

const LEVELS = 255; // and one more, for an empty cell
const SAMPLE = 6000;
const KNOTS = 64;

export class Shading {
  /** Values, ascending, that are spread evenly over the colours. @type {number[]} */
  #knots;
  #isLog;
  #logSpan;
  #isCount;
  #stops;
  /** Whether some values lie below the bar, and above it. */
  #beyond;

  /**
   * @param {Frame} frame
   * @param {Shade | undefined} shade
   * @param {Theme} theme
   */
  constructor(frame, shade, theme) {
    const values = frame.means ?? frame.counts;
    this.#isCount = !frame.means;
    this.#stops = this.#isCount ? theme.counts : theme.means;
    const filled = new Float64Array(values.length);
    let [length, least, most] = [0, Infinity, -Infinity];
    for (let cell = 0; cell < values.length; cell++) {
      const value = values[cell];
      if (!(frame.counts[cell] > 0 && Number.isFinite(value))) continue;
      filled[length++] = value;
      if (value < least) least = value;
      if (value > most) most = value;
    }
    const stride = Math.max(length / SAMPLE, 1);
    const sample = new Float64Array(Math.min(length, SAMPLE))
      .map((_, place) => filled[Math.floor(place * stride)])
      .sort();
    const quantile = (/** @type {number} */ share) => sample[Math.round(share * (sample.length - 1))] ?? 1;
    // A few wild means would take all the colours
    let [low, high] = this.#isCount ? [quantile(0.02), length ? most : 1] : [quantile(0.02), quantile(0.98)];
    if (high <= low) [low, high] = most > least ? [least, most] : [low, low + (Math.abs(low) || 1)];
    shade ??= this.#isCount ? "log" : "linear";
    this.#isLog = shade === "log" && low > 0;
    this.#logSpan = Math.log(high / low);
    this.#knots = [low, high];
    if (shade === "equalised" && most > least) {
      const inner = Array.from({ length: KNOTS - 1 }, (_, place) => quantile((place + 1) / KNOTS));
      this.#knots = [...new Set([least, ...inner, most])];
    }
    this.#beyond = [least < this.#knots[0], most > this.#knots[this.#knots.length - 1]];

    /** Each cell's place in the palette. */
    this.levels = new Uint8Array(values.length);
    for (let cell = 0; cell < values.length; cell++) {
      const isFilled = frame.counts[cell] > 0 && !Number.isNaN(values[cell]);
      if (isFilled) this.levels[cell] = 1 + Math.round((LEVELS - 1) * this.#share(values[cell]));
    }
    const bytes = palette(this.#stops);
    /** As the pixels of an ImageData. */
    this.palette = new Uint32Array(bytes.buffer);
    this.css = (/** @type {number} */ level) =>
      level ? `rgb(${bytes.subarray(4 * level, 4 * level + 3)})` : theme.faint;
  }

  /** @param {number} value */
  #share(value) {
    const knots = this.#knots;
    if (this.#isLog) return clamp(Math.log(Math.max(value, 0) / knots[0]) / this.#logSpan, 0, 1);
    let [low, high] = [0, knots.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (knots[middle] <= value) low = middle;
      else high = middle;
    }
    return clamp((low + (value - knots[low]) / (knots[high] - knots[low])) / (knots.length - 1), 0, 1);
  }

  /**
   * To the right of an area. An end is pointed where values go beyond it.
   * @param {CanvasRenderingContext2D} context
   * @param {Box} area
   * @param {string} title
   * @param {Theme} theme
   */
  drawBar(context, area, title, theme) {
    const [left, width, top, height] = [area.left + area.width + 10, 9, area.top + 6, area.height - 12];
    const gradient = context.createLinearGradient(0, top + height, 0, top);
    this.#stops.forEach((colour, place) => gradient.addColorStop(place / (this.#stops.length - 1), colour));
    const [below, above] = this.#beyond.map((is) => (is ? 6 : 0));
    context.fillStyle = gradient;
    context.fill(
      new Path2D(
        `M${left} ${top}l${width / 2} ${-above}l${width / 2} ${above}v${height}l${-width / 2} ${below}l${-width / 2} ${-below}z`,
      ),
    );
    Object.assign(context, { fillStyle: theme.faint, textAlign: "left", textBaseline: "middle" });
    let taken = Infinity;
    for (const value of this.#ticks(height / 40)) {
      const y = top + height * (1 - this.#share(value));
      if (taken - y < 15) continue;
      context.fillRect(left + width, Math.round((taken = y)), 3, 1);
      context.fillText(this.#isCount ? compact(value) : brief(value, 12), left + width + 6, y, 36);
    }
    context.save();
    context.translate(left + 58, top + height / 2);
    context.rotate(-Math.PI / 2);
    context.textAlign = "center";
    context.fillText(title, 0, 0, height);
    context.restore();
  }

  /** @param {number} most */
  #ticks(most) {
    const knots = this.#knots;
    const [low, high] = [knots[0], knots[knots.length - 1]];
    const stride = Math.ceil(knots.length / most);
    const spread = knots.flatMap((knot, place) =>
      place % stride && knot < high ? [] : [rounded(knot, stride * Math.abs(knot - knots[place ? place - 1 : 1]))],
    );
    const found = knots.length > 2 ? spread : ticks([low, high], most, this.#isLog);
    return found.filter(
      (value) => value >= low && value <= high && (Number.isInteger(value) || !this.#isCount || value < 1),
    );
  }
}

/** Red, green, blue and opacity for each level. @param {string[]} stops */
function palette(stops) {
  const channels = stops.map((colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16)));
  const bytes = new Uint8ClampedArray(4 * (LEVELS + 1));
  for (let level = 1; level <= LEVELS; level++) {
    const along = ((level - 1) / (LEVELS - 1)) * (stops.length - 1);
    const first = Math.min(Math.floor(along), stops.length - 2);
    const mixed = channels[first].map((own, channel) => own + (along - first) * (channels[first + 1][channel] - own));
    bytes.set([...mixed, 255], 4 * level);
  }
  return bytes;
}

/**
 * What a cell holds, for a readout.
 * @param {Frame} frame
 * @param {number} cell
 * @returns {[string, string][]}
 */
export function cellValues(frame, cell) {
  if (!(cell >= 0)) return [];
  const count = `${frame.exact ? "" : "about "}${Math.round(frame.counts[cell]).toLocaleString("en")}`;
  const mean = frame.means?.[cell] ?? NaN;
  /** @type {[string, string][]} */
  const means = Number.isNaN(mean) ? [] : [[`${frame.colour}`, `${brief(mean)} ${frame.unit ?? ""}`]];
  return [["sources", count], ...means];
}

/** In CSS pixels: a small catalog needs wide cells for its density to show. @type {(area: Box, size: number | null) => number} */
export const cellSize = (area, size) => clamp(Math.sqrt((8 * area.width * area.height) / (size ?? 1e9)), 2.5, 6);
