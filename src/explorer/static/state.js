// The state, as the part of the URL after its #.

export const MOST_PANELS = 8;

/** @type {(value: any, length: number) => boolean} */
const areNumbers = (value, length) => Array.isArray(value) && value.length === length && value.every(Number.isFinite);
/** @param {any} value */
const isText = (value) => typeof value === "string";
/** @param {any} value */
const isRange = (value) => areNumbers(value, 2) && value[0] < value[1];
/** @param {any} span */
const isSpan = (span) => isText(span?.of) && areNumbers([span.low, span.high], 2);

/** What a panel may hold. An address may have been cut short or edited, and the rest of it still serves. */
const CHECKS = /** @type {Record<string, (value: any) => boolean>} */ ({
  kind: (value) => ["sky", "density", "histogram"].includes(value),
  shade: (value) => ["log", "linear", "equalised"].includes(value),
  statistic: (value) => ["sum", "std", "min", "max", "median"].includes(value),
  ...Object.fromEntries(["x", "y", "colour"].map((name) => [name, isText])),
  ...Object.fromEntries(
    ["xLog", "yLog", "galactic"].map((name) => [name, (/** @type {any} */ value) => value === true]),
  ),
  xRange: isRange,
  yRange: isRange,
  view: (value) => areNumbers(value, 3) && value[2] > 0,
  brush: (value) =>
    value?.cone
      ? areNumbers(value.cone, 3)
      : value?.spans
        ? Array.isArray(value.spans) && value.spans.length > 0 && value.spans.every(isSpan)
        : isText(value?.of) && Array.isArray(value.values),
});

/** @returns {State} */
export function readState(address = location.href) {
  const fields = new URLSearchParams(new URL(address).hash.slice(1));
  const [parameters, columns, panels] = ["parameters", "columns", "panels"].map((name) => {
    try {
      return JSON.parse(fields.get(name) ?? "null");
    } catch {
      return null;
    }
  });
  return {
    catalog: fields.get("catalog") ?? "",
    where: fields.get("where") ?? "",
    parameters: parameters?.constructor === Object ? parameters : {},
    columns: Array.isArray(columns) ? columns.filter(isText) : [],
    panels: Array.isArray(panels) ? panels.flatMap(checked).slice(0, MOST_PANELS) : undefined,
  };
}

/**
 * @param {any} given
 * @returns {Spec[]}
 */
function checked(given) {
  const names = Object.keys(CHECKS).filter((name) => CHECKS[name](given?.[name]));
  return names.includes("kind")
    ? [/** @type {any} */ (Object.fromEntries(names.map((name) => [name, given[name]])))]
    : [];
}

/** @param {State} state */
export function addressOf({ catalog, where, parameters, columns, panels }) {
  const fields = {
    catalog,
    where,
    parameters: Object.keys(parameters).length ? JSON.stringify(parameters) : "",
    columns: columns.length ? JSON.stringify(columns) : "",
    panels: JSON.stringify(panels) ?? "",
  };
  return `#${new URLSearchParams(Object.entries(fields).filter(([, text]) => text))}`;
}
