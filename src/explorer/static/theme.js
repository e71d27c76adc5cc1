// Light or dark: as the system is, until one is chosen.

const root = document.documentElement;
const system = matchMedia("(prefers-color-scheme: dark)");

/**
 * @param {HTMLElement} button
 * @param {(theme: Theme) => void} onChange
 */
export function followTheme(button, onChange) {
  const show = (name = stored()) => {
    root.dataset.theme = name ?? (system.matches ? "dark" : "light");
    return colours();
  };
  system.onchange = () => onChange(show());
  button.onclick = () => onChange(show(stored(root.dataset.theme === "dark" ? "light" : "dark")));
  return show();
}

/** @param {string} [chosen] */
function stored(chosen) {
  try {
    if (chosen) localStorage.setItem("theme", chosen);
    return localStorage.getItem("theme") ?? undefined;
  } catch {
    return chosen; // within a notebook, the page may have no storage
  }
}

/** @returns {Theme} */
function colours() {
  const style = getComputedStyle(root);
  const names = ["text", "faint", "grid", "line", "panel", "plot", "bar", "font", "counts", "means"];
  const found = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
  return /** @type {Theme} */ ({ ...found, counts: found.counts.split(" "), means: found.means.split(" ") });
}
