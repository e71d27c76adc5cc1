// Numbers as they are shown, and the ticks of axes.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/** @type {(value: number, low: number, high: number) => number} */
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** @param {number} value */
export const whole = (value) => WHOLE.format(value);

/** @param {number} value */
export const compact = (value) => COMPACT.format(value);

/** @param {number} rows */
export const sources = (rows) => (rows === 1 ? "source" : "sources");

/** Never 0% or 100% unless it is so. @param {number} share */
export function percent(share) {
  if (share > 0 && share < 0.01) return "<1%";
  return `${Math.floor(100 * share)}%`;
}

/** @param {number} value */
export function brief(value, digits = 5) {
  const size = Math.abs(value);
  const kept = Number(value.toPrecision(digits));
  const text = size && (size < 1e-4 || size >= 1e7) ? kept.toExponential().replace("+", "") : String(kept);
  return text.replace(/^-/, "−");
}

/**
 * Without the digits that are finer than the step.
 * @param {number} value
 * @param {number} step
 */
export function rounded(value, step) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(Math.abs(step))) + 1;
  return digits >= 1 ? Number(value.toPrecision(Math.min(digits, 17))) : 0;
}

/** @type {(value: number, step: number) => string} */
export const toStep = (value, step) => brief(rounded(value, step), 17);

/** The least of 1, 2 and 5 times a power of ten that is no smaller. @param {number} least */
export function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  return decade * ([1, 2, 5].find((factor) => factor * decade >= least) ?? 10);
}

/**
 * @param {Pair} range
 * @param {number} step
 */
export function multiples([low, high], step) {
  const first = Math.ceil(low / step - 1e-9);
  const length = clamp(Math.floor(high / step + 1e-9) - first + 1, 0, 400);
  return Array.from({ length }, (_, place) => rounded((first + place) * step, step / 100));
}

/**
 * @param {Pair} range
 * @param {number} most
 */
export function ticks([low, high], most, log = false) {
  const decades = Math.log10(high / low);
  if (!log || decades < 1) return multiples([low, high], roundStep((high - low) / Math.max(most, 2)));
  const stride = Math.ceil(decades / Math.max(most, 2));
  const factors = 3 * decades <= most + 1 ? [1, 2, 5] : 2 * decades <= most + 1 ? [1, 3] : [1];
  return multiples([Math.floor(Math.log10(low)), Math.log10(high)], stride)
    .flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)))
    .filter((value) => value >= low && value <= high);
}

/** @type {(name: string, unit?: string | null) => string} */
export const titled = (name, unit) => (unit ? `${name} [${unit}]` : name);

/** @param {number} degrees */
export function angle(degrees, digits = 3) {
  if (degrees >= 1) return `${brief(degrees, digits)}°`;
  return degrees >= 1 / 60 ? `${brief(degrees * 60, digits)}′` : `${brief(degrees * 3600, digits)}″`;
}
