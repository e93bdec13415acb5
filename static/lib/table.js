// A sortable table that can be redrawn many times a second under the reader's hands.

import { h, onClick, patch } from "./dom.js";
import { count } from "./format.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: Row) => string | number} [value] What it sorts by, and what the filter searches if it is text.
 * @property {(row: Row) => Child | Child[]} [cell] What it shows; by default the value.
 * @property {boolean} [number] Set right, and sorted largest first.
 * @property {string} [hint]
 */

/** Rows are shown this many at a time. */
const PAGE = 50;

const collator = new Intl.Collator("en", { numeric: true });

/** @template Row */
export class Table {
  #head = h("tr");
  #body = h("tbody");
  #foot = h("div", { class: "empty" });
  #options;
  /** @type {Row[]} */
  #rows = [];
  /** @type {{selected?: string, filter?: string}} */
  #view = {};
  /** @type {Map<string, number>} The place of each row that is on screen. */
  #places = new Map();
  #sortedBy;
  #isReversed = false;
  #limit = PAGE;

  /**
   * @param {HTMLElement} container
   * @param {object} options
   * @param {string} options.label
   * @param {Column<Row>[]} options.columns
   * @param {(row: Row) => string} options.key
   * @param {string} options.empty What to say when there are no rows.
   * @param {string} [options.sortedBy] A column's label; by default rows stay as they are given.
   */
  constructor(container, options) {
    this.#options = options;
    this.#sortedBy = options.sortedBy;
    container.classList.add("scroll");
    container.append(h("table", { "aria-label": options.label }, h("thead", {}, this.#head), this.#body), this.#foot);
    onClick(this.#head, "sort", (label) => {
      this.#isReversed = label === this.#sortedBy && !this.#isReversed;
      this.#sortedBy = label;
      this.draw(this.#rows, this.#view);
    });
    onClick(this.#foot, "more", () => {
      this.#limit += 4 * PAGE;
      this.draw(this.#rows, this.#view);
    });
    this.#body.addEventListener("pointerleave", () => this.draw(this.#rows, this.#view));
  }

  /**
   * @param {Row[]} rows
   * @param {{selected?: string, filter?: string}} [view] The key of the row that stands out, and words that rows must have.
   */
  draw(rows, view = {}) {
    [this.#rows, this.#view] = [rows, view];
    const { columns, key, empty } = this.#options;
    const matching = this.#sort(this.#filter(rows, view.filter ?? ""));
    const shown = matching.slice(0, this.#limit);
    const beyond = view.selected && matching.slice(this.#limit).find((row) => key(row) === view.selected);
    if (beyond) shown.unshift(beyond);
    // Rows keep their places under the pointer, or a click could land on another row's button.
    if (this.#body.matches(":hover")) {
      const place = (/** @type {Row} */ row) => this.#places.get(key(row)) ?? this.#places.size;
      shown.sort((a, b) => place(a) - place(b));
    }
    this.#places = new Map(shown.map((row, place) => [key(row), place]));

    /** @type {(row: Row, column: Column<Row>) => HTMLElement} */
    const cell = (row, { cell, value, number }) => h("td", { class: number && "number" }, (cell ?? value)?.(row));
    const line = (/** @type {Row} */ row) =>
      h(
        "tr",
        { "data-key": key(row), "aria-current": key(row) === view.selected && "true" },
        columns.map((column) => cell(row, column)),
      );
    patch(
      this.#head,
      columns.map((column) => this.#heading(column)),
    );
    patch(this.#body, shown.map(line));

    const more = h("button", { type: "button", class: "small", "data-more": true }, "Show more");
    this.#foot.hidden = matching.length > 0 && shown.length === matching.length;
    if (matching.length > 0) patch(this.#foot, `${count(shown.length)} of ${count(matching.length)} `, more);
    else patch(this.#foot, rows.length > 0 ? "Nothing matches the filter." : empty);
  }

  /** @param {Column<Row>} column */
  #heading({ label, value, number = false, hint }) {
    const order = label === this.#sortedBy && (number === this.#isReversed ? "ascending" : "descending");
    const title = value
      ? h("button", { type: "button", "data-sort": label }, label)
      : h("span", { class: "visually-hidden" }, label);
    return h("th", { scope: "col", class: number && "number", "aria-sort": order, title: hint }, title);
  }

  /**
   * @param {Row[]} rows
   * @param {string} filter
   */
  #filter(rows, filter) {
    const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = this.#options.columns.filter((column) => !column.number);
    if (words.length === 0) return rows;
    return rows.filter((row) => {
      const text = searched
        .map((column) => column.value?.(row))
        .join(" ")
        .toLowerCase();
      return words.every((word) => text.includes(word));
    });
  }

  /** @param {Row[]} rows */
  #sort(rows) {
    const { value, number } = this.#options.columns.find(({ label }) => label === this.#sortedBy) ?? {};
    if (!value) return rows;
    const sign = Boolean(number) === this.#isReversed ? 1 : -1;
    /** @type {(a: string | number, b: string | number) => number} */
    const compare = (a, b) =>
      typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b));
    return rows.toSorted((a, b) => sign * compare(value(a), value(b)));
  }
}
