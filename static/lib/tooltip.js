// The page's one tooltip, which follows the pointer.

import { h, patch } from "./dom.js";

/** @import { Child } from "./dom.js" */

const OFFSET = 14;
const tooltip = document.body.appendChild(h("div", { class: "tooltip", role: "tooltip", hidden: true }));

/**
 * @param {{clientX: number, clientY: number}} pointer
 * @param {Child[]} lines
 */
export function showTooltip({ clientX, clientY }, lines) {
  patch(tooltip, lines);
  tooltip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  /** @type {(at: number, size: number, room: number) => number} */
  const beside = (at, size, room) => (at + OFFSET + size < room ? at + OFFSET : Math.max(at - OFFSET - size, 0));
  const x = beside(clientX, tooltip.offsetWidth, clientWidth);
  const y = beside(clientY, tooltip.offsetHeight, clientHeight);
  tooltip.style.translate = `${x}px ${y}px`;
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/**
 * One line of a tooltip or list: a colour, a name and a figure.
 * @param {string | undefined} colour
 * @param {string} name
 * @param {Child} [figure]
 */
export const entry = (colour, name, figure) =>
  h(
    "div",
    { class: "entry" },
    colour && h("i", { class: "swatch", "--colour": colour }),
    h("span", { class: "clip" }, name),
    h("b", {}, figure),
  );
