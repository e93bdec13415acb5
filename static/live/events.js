// The list of events, newest first. Each is a button that rewinds to it.

import { MARKS } from "../lib/chart.js";
import { byId, h, onClick, patch } from "../lib/dom.js";
import { clock, count, counted } from "../lib/format.js";
import { segmented } from "./widgets.js";

/** @import { JournalEvent } from "./types.js" */
/** @import { View } from "./view.js" */

const MAX_SHOWN = 100;

/** @param {View} view */
export function showEvents(view) {
  const list = byId("event-list");
  let kind = "all";
  const kinds = segmented(
    "Kind of event",
    { all: "All", refusal: "Refusals", leak: "Leaks", spill: "Spills" },
    "all",
    (choice) => {
      kind = choice;
      view.redraw();
    },
  );
  kinds.element.classList.add("push");
  byId("events-header").append(kinds.element);
  onClick(list, "event", (id) => view.revisit(Number(id)));

  const footnote = byId("events").appendChild(h("p", { class: "footnote" }));
  view.onDraw(({ frame: { totals } }) => {
    const refusals = Object.values(totals.refusals).reduce((sum, times) => sum + times, 0);
    patch(
      footnote,
      `${counted(refusals, "refusal")}, ${counted(totals.leaks, "leak")} and ${counted(totals.spills, "spill")} since the start`,
    );
  });
  view.onChange(
    () => [view.feed.events, kind, view.pause?.event],
    () => {
      const [{ events }, current] = [view.feed, view.pause?.event?.id];
      const runs = fold(events.filter((event) => kind === "all" || event.kind === kind));
      const items = runs.slice(-MAX_SHOWN).map((run) => item(run, current));
      patch(list, items.length > 0 ? items.reverse() : h("li", { class: "empty" }, "None so far."));
    },
  );
}

/**
 * An owner's spills between two other events become one item, or they would bury all else.
 * @param {JournalEvent[]} events
 */
function fold(events) {
  /** @type {JournalEvent[][]} */
  const runs = [];
  /** @type {Map<string, JournalEvent[]>} */
  const spilling = new Map();
  for (const event of events) {
    const owner = JSON.stringify([event.slot, event.owner]);
    if (event.kind !== "spill") spilling.clear();
    const run = spilling.get(owner) ?? [];
    if (run.push(event) === 1) runs.push(run);
    if (event.kind === "spill") spilling.set(owner, run);
  }
  return runs;
}

/**
 * @param {JournalEvent[]} run
 * @param {number | undefined} current
 */
function item(run, current) {
  const { id, kind, time_ms, message } = run[run.length - 1];
  const { colour = "muted", sign = "" } = MARKS[kind] ?? {};
  return h(
    "li",
    { "data-key": run[0].id },
    h(
      "button",
      { type: "button", class: `event ${kind}`, "data-event": id, "aria-current": id === current && "true" },
      h("time", {}, clock(time_ms)),
      h("i", { "--colour": `var(--${colour})`, role: "img", "aria-label": kind }, sign),
      h("span", {}, message, run.length > 1 && ` That makes ${count(run.length)} in a row.`),
    ),
  );
}
