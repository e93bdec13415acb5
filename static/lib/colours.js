// One colour for each owner, in every view and in both themes.

// Neighbours differ in lightness as well as in hue. Pure red is kept for refusals.
const PALETTE = [
  "#4a86e8", "#ee9234", "#27ab8b", "#d9659f", "#8f72e0", "#c9b02c",
  "#38b6d9", "#e0705a", "#7fb548", "#b9835a", "#6673b8", "#c584d6",
];

/** How many keys are remembered. The oldest is forgotten first. */
const MAX_KEYS = 100_000;

/** @type {Map<string, string>} */
const assigned = new Map();

/**
 * The colour of an owner, pool or task. Keys take the colours in turn, so those that appear together differ.
 * @param {string} key
 */
export function colourOf(key) {
  let colour = assigned.get(key);
  if (colour === undefined) {
    colour = PALETTE[turn++ % PALETTE.length];
    assigned.set(key, colour);
    if (assigned.size > MAX_KEYS) assigned.delete(assigned.keys().next().value ?? key);
  }
  return colour;
}

let turn = 0;

/** @type {Map<string, string>} */
const tokens = new Map();
addEventListener("themechange", () => tokens.clear());

/**
 * A design token of base.css, for canvases: `token("muted")` is the value of `--muted`.
 * @param {string} name
 */
export function token(name) {
  const value = tokens.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  tokens.set(name, value);
  return value;
}
