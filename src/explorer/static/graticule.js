// The meridians and parallels of a sky map, with their labels.

import { brief, clamp, multiples, roundStep } from "./numbers.js";
import { RADIAN, vectorOf } from "./sphere.js";

/** @typedef {import("./sphere.js").Projection} Projection */

/** @param {number} least */
const degreeStep = (least) => (least <= 10 ? roundStep(least) : least <= 15 ? 15 : least <= 36 ? 30 : 60);

/** @type {(range: Pair, count: number) => number[]} */
const along = ([low, high], count) =>
  Array.from({ length: count + 1 }, (_, place) => low + ((high - low) * place) / count);

/** @param {Pair[][]} lines */
export const pathOf = (lines) =>
  lines.map((line) => `M${line.map((point) => point.map((own) => own.toFixed(1))).join("L")}`).join("");

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Projection} projection
 * @param {Theme} theme
 */
export function drawGraticule(context, projection, theme) {
  const {
    view: [longitude, latitude],
    area,
    reach,
    galactic,
  } = projection;
  const least = (62 * RADIAN) / projection.scale;
  const hasPole = Math.abs(latitude) + reach >= 90;
  const half = hasPole ? 179.999 : RADIAN * Math.asin(Math.sin(reach / RADIAN) / Math.cos(latitude / RADIAN));
  /** @type {Pair[]} */
  const [longitudes, latitudes] = [
    [longitude - half, longitude + half],
    [Math.max(latitude - reach, -90), Math.min(latitude + reach, 90)],
  ];
  const nearest = clamp(Math.abs(latitude) - (hasPole ? reach / 2 : 0), 0, 89.999);
  const count = hasPole ? 120 : 24;
  const bottom = area.top + area.height;
  const [path, labels] = [new Path2D(), /** @type {[string, Pair, CanvasTextAlign][]} */ ([])];

  /** @type {(vectors: Vector[], axis: number, edge: number) => Pair | undefined} */
  const trace = (vectors, axis, edge) => {
    const lines = projection.lines(vectors);
    for (const line of lines) line.forEach(([x, y], place) => (place ? path.lineTo(x, y) : path.moveTo(x, y)));
    return lines.flatMap((line) => crossings(line, axis, edge)).find((point) => holds(area, point, 1));
  };
  for (const own of multiples(longitudes, degreeStep(least / Math.cos(nearest / RADIAN)))) {
    const crossing = trace(
      along(latitudes, count).map((each) => vectorOf(own, each, galactic)),
      1,
      bottom,
    );
    const text = `${brief((own + 720) % 360, 10)}°`;
    if (crossing) labels.push([text, [crossing[0], bottom - 9], "center"]);
    else if (reach > 60) labels.push([text, shifted(projection.pointOf(vectorOf(own, 0, galactic)), 0, 9), "center"]);
  }
  for (const own of multiples(latitudes, degreeStep(least)).filter((each) => Math.abs(each) < 90)) {
    const crossing = trace(
      along(longitudes, count).map((each) => vectorOf(each, own, galactic)),
      0,
      area.left,
    );
    const text = `${own > 0 ? "+" : ""}${brief(own, 10)}°`;
    const anchor = projection.pointOf(vectorOf(latitude ? longitude : longitudes[1], own, galactic));
    if (crossing) labels.push([text, shifted(crossing, 5, 0), "left"]);
    else if (hasPole && own) labels.push([text, shifted(anchor, -5, -Math.sign(own) * 5), "right"]);
  }
  context.strokeStyle = `${theme.text}30`;
  context.stroke(path);

  Object.assign(context, {
    textBaseline: "middle",
    fillStyle: theme.text,
    strokeStyle: `${theme.plot}b0`,
    lineWidth: 3,
    lineJoin: "round",
  });
  /** @type {Pair[]} */
  const taken = [];
  for (const [text, [x, y], align] of labels) {
    const isClear = taken.every(
      (other) => Math.abs(other[0] - x) > 6.5 * text.length + 8 || Math.abs(other[1] - y) > 13,
    );
    if (
      !isClear ||
      !holds({ ...area, left: area.left + (align === "left" ? 0 : 18), width: area.width - 36 }, [x, y], -4)
    )
      continue;
    taken.push([x, y]);
    context.textAlign = align;
    context.strokeText(text, x, y);
    context.fillText(text, x, y);
  }
}

/** @type {(point: Pair, dx: number, dy: number) => Pair} */
const shifted = ([x, y], dx, dy) => [x + dx, y + dy];

/** @type {(area: Box, point: Pair, margin?: number) => boolean} */
export const holds = ({ left, top, width, height }, [x, y], margin = 0) =>
  x >= left - margin && x <= left + width + margin && y >= top - margin && y <= top + height + margin;

/**
 * Where one coordinate of a line passes a value.
 * @param {Pair[]} line
 * @param {number} axis
 * @param {number} edge
 * @returns {Pair[]}
 */
function crossings(line, axis, edge) {
  return line.slice(1).flatMap((end, place) => {
    const start = line[place];
    const share = (edge - start[axis]) / (end[axis] - start[axis]);
    return share >= 0 && share < 1 ? [shifted(start, share * (end[0] - start[0]), share * (end[1] - start[1]))] : [];
  });
}
