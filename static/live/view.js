// What the viewer is looking at: which moment, and which holder.

import { api } from "../lib/api.js";
import { token } from "../lib/colours.js";
import { Feed } from "./feed.js";
import { holdersOf } from "./holders.js";

/** @import { Holders } from "./holders.js" */
/** @import { Frame, JournalEvent } from "./types.js" */

/**
 * @typedef {object} Pause
 * @property {number} time The moment that was asked for.
 * @property {Frame} frame
 * @property {number} end Where the timeline stopped.
 * @property {number} chartEnd
 * @property {JournalEvent} [event]
 */

/** @typedef {{frame: Frame, holders: Holders}} Scene */

/** Charts move on at this interval when nothing changes. */
const IDLE_DRAW_MS = 500;
/** And at this one when much does, as they are dear to draw. */
const CHART_STEP_MS = 250;

export class View {
  feed = new Feed(() => this.redraw());
  /** @type {Pause | undefined} */
  pause;
  /** @type {string | undefined} The key of a holder. */
  selected;
  /** The length of time that the charts show. */
  spanMs = 60_000;

  /** @type {Scene | undefined} */
  #scene;
  /** @type {((scene: Scene) => void)[]} */
  #drawers = [];
  #isDue = false;
  #isFetching = false;
  #drawStatus;

  /** @param {() => void} drawStatus Called before each drawing, even if there is no frame yet. */
  constructor(drawStatus) {
    this.#drawStatus = drawStatus;
    setInterval(() => this.pause || this.feed.trouble || this.redraw(), IDLE_DRAW_MS);
  }

  /** @param {(scene: Scene) => void} draw Called at most once for each frame of the screen. */
  onDraw(draw) {
    this.#drawers.push(draw);
  }

  /**
   * The same, but only when one of `inputs` is another than the last time.
   * @param {(scene: Scene) => unknown[]} inputs
   * @param {(scene: Scene) => void} draw
   */
  onChange(inputs, draw) {
    /** @type {unknown[]} */
    let drawn = [];
    this.onDraw((scene) => {
      const now = inputs(scene);
      if (now.some((input, index) => input !== drawn[index])) draw(scene);
      drawn = now;
    });
  }

  /**
   * The same for a chart: when time has moved on a step, or the viewer, the events or the theme have changed it.
   * @param {(scene: Scene) => void} draw
   */
  onChartChange(draw) {
    const step = () => Math.floor(this.end() / CHART_STEP_MS);
    this.onChange(() => [step(), this.selected, this.spanMs, this.pause, this.feed.events, token("surface")], draw);
  }

  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      this.#drawStatus();
      const frame = this.pause?.frame ?? this.feed.frame;
      if (!frame) return;
      const scene = (this.#scene = this.#scene?.frame === frame ? this.#scene : { frame, holders: holdersOf(frame) });
      for (const draw of this.#drawers) draw(scene);
    });
  }

  /**
   * @param {string | undefined} key
   * @param {number} [page] Which of the holder's pages was pointed at.
   */
  select(key, page) {
    this.selected = key;
    if (key !== undefined) dispatchEvent(new CustomEvent("inspect", { detail: page }));
    this.redraw();
  }

  /** @param {number} spanMs */
  setSpan(spanMs) {
    this.spanMs = spanMs;
    if (this.pause) this.pause.chartEnd = Math.min(this.pause.time + spanMs / 2, this.pause.end);
    this.redraw();
  }

  /** The right edge of the timeline. */
  end() {
    return this.pause?.end ?? this.feed.now();
  }

  /** The left edge of the timeline, which grows until it spans the server's history. */
  start() {
    const reach = this.end() - (this.feed.points.at(0)?.time_ms ?? 0);
    return this.end() - Math.min(Math.max(reach, 30_000), this.feed.windowMs);
  }

  /** Holds what is on screen. */
  freeze() {
    const [frame, time] = [this.feed.frame, this.feed.now()];
    if (frame && !this.pause) this.pause = { time, frame, end: time, chartEnd: time };
    this.feed.keepFrom = this.start();
    this.redraw();
  }

  resume() {
    this.pause = undefined;
    this.feed.keepFrom = Infinity;
    this.redraw();
  }

  /**
   * @param {number} time
   * @param {JournalEvent} [event] What happened then.
   */
  rewind(time, event) {
    this.freeze();
    if (!this.pause) return;
    const end = time > this.pause.end ? this.feed.now() : this.pause.end;
    let { chartEnd } = this.pause;
    if (time > chartEnd || time < chartEnd - this.spanMs) chartEnd = Math.min(time + this.spanMs / 2, end);
    this.pause = { ...this.pause, time: Math.round(time), event, end, chartEnd };
    if (event) dispatchEvent(new CustomEvent("inspect"));
    this.#fetchFrame();
  }

  /** @param {number} eventId */
  revisit(eventId) {
    const event = this.feed.events.find(({ id }) => id === eventId);
    if (event) this.rewind(event.time_ms, event);
  }

  /** One request at a time, for wherever a drag has got to by then. */
  async #fetchFrame() {
    const asked = this.pause;
    if (this.#isFetching || !asked) return;
    this.#isFetching = true;
    // A spill or a change of state shows only in the sample after it.
    const isSampled = asked.event?.kind === "spill" || asked.event?.kind === "lifecycle";
    const time = (isSampled && this.feed.points.find((point) => point.time_ms > asked.time)?.time_ms) || asked.time;
    // If it fails, the frame stays, and the timeline says what time that is of.
    const frame = await api("GET", `history/${time}${asked.event ? `?event=${asked.event.id}` : ""}`).catch(
      () => asked.frame,
    );
    this.#isFetching = false;
    if (this.pause) this.pause.frame = frame;
    if (this.pause !== asked) this.#fetchFrame();
    this.redraw();
  }
}
