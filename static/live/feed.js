// Keeps a copy of the server's present and past, and reconnects when it is cut off.

import { api, apiUrl, messageOf } from "../lib/api.js";
import { colourHolders } from "./holders.js";

/** @import { Dataset, Frame, Job, JournalEvent, Point } from "./types.js" */

const RETRY_MS = 1000;

/** The least time between two requests for the same list. */
const REFETCH_MS = 100;

/** As many as the server keeps. */
const MAX_EVENTS_PER_KIND = 250;

export class Feed {
  /** @type {Frame | undefined} The newest. */
  frame;
  /** @type {Point[]} */
  points = [];
  /** @type {JournalEvent[]} */
  events = [];
  /** @type {Job[]} */
  jobs = [];
  /** @type {Dataset[]} */
  datasets = [];
  /** Why there is no connection. */
  trouble = "";
  windowMs = 0;
  /** Points from this time on are kept however old they get, because somebody is looking at them. */
  keepFrom = Infinity;

  #onChange;
  /** @type {EventSource | undefined} */
  #stream;
  #retry = 0;
  #clockOffset = 0;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    // Browsers allow six connections to a host, so a hidden tab gives up its own.
    document.addEventListener("visibilitychange", () => this.#connect());
    this.#connect();
  }

  /** The server's clock. */
  now() {
    return Math.max(Date.now() + this.#clockOffset, this.frame?.time_ms ?? 0);
  }

  #connect() {
    clearTimeout(this.#retry);
    this.#stream?.close();
    if (document.hidden) return;
    const stream = (this.#stream = new EventSource(apiUrl("stream")));
    /** @type {Frame | undefined} */
    let newest;
    let isCaughtUp = false;
    const fail = () => {
      if (stream === this.#stream) this.#reconnect();
    };
    stream.onerror = fail;
    stream.onmessage = ({ data }) => {
      const [isFirst, frame] = [newest === undefined, (newest = /** @type {Frame} */ (JSON.parse(data)))];
      if (isCaughtUp) this.#advance(frame);
      if (!isFirst) return;
      // It may be another process by now, so all is read afresh.
      Promise.all([this.#loadPoints(0), api("GET", "events"), this.#loadLists()]).then(([, events]) => {
        [this.events, this.frame, this.trouble, isCaughtUp] = [events, frame, "", true];
        this.#advance(newest ?? frame);
      }, fail);
    };
  }

  async #reconnect() {
    this.#stream?.close();
    clearTimeout(this.#retry);
    this.#retry = setTimeout(() => this.#connect(), RETRY_MS);
    this.trouble ||= "The connection was lost.";
    this.#onChange();
    // An EventSource does not tell why it failed, and a plain request does.
    const cause = await api("GET", "scenarios").then(
      () => "The server ended the stream, or has too many viewers.",
      messageOf,
    );
    this.trouble &&= cause;
    this.#onChange();
  }

  /** @param {Frame} frame */
  #advance(frame) {
    const before = this.frame ?? frame;
    this.frame = frame;
    if (frame.sequence > before.sequence + 1) {
      this.#gapStart = Math.min(this.#gapStart, before.time_ms);
      this.#fillGap();
    }
    if (frame.time_ms > (this.points.at(-1)?.time_ms ?? 0)) this.points.push(frame.point);
    colourHolders(frame.point);
    const oldest = Math.min(frame.time_ms - this.windowMs, Math.max(this.keepFrom, frame.time_ms - 3 * this.windowMs));
    while (this.points.length > 1 && this.points[1].time_ms < oldest) this.points.shift();
    if (frame.totals.events > (this.events.at(-1)?.id ?? 0)) this.#refreshEvents();
    if (frame.lists_version !== before.lists_version) this.#refreshLists();
    this.#onChange();
  }

  /** @param {number} afterMs */
  async #loadPoints(afterMs) {
    /** @type {{now_ms: number, window_ms: number, points: Point[]}} */
    const { now_ms, window_ms, points } = await api("GET", `history?after_ms=${afterMs}`);
    [this.#clockOffset, this.windowMs] = [now_ms - Date.now(), window_ms];
    const [earlier, later] = [
      this.points.filter((it) => it.time_ms <= afterMs),
      this.points.filter((it) => it.time_ms > now_ms),
    ];
    this.points = [...earlier, ...points, ...later];
    points.forEach(colourHolders);
  }

  async #loadLists() {
    [this.jobs, this.datasets] = await Promise.all([api("GET", "jobs"), api("GET", "datasets")]);
  }

  #gapStart = Infinity;

  #fillGap = this.#refresher(() => {
    const afterMs = this.#gapStart;
    this.#gapStart = Infinity;
    return this.#loadPoints(afterMs);
  });

  #refreshLists = this.#refresher(() => this.#loadLists());

  #refreshEvents = this.#refresher(async () => {
    const known = this.events;
    /** @type {JournalEvent[]} */
    const events = [...known, ...(await api("GET", `events?after=${known.at(-1)?.id ?? 0}`))];
    const kinds = Object.values(Object.groupBy(events, (event) => event.kind));
    this.events = kinds.flatMap((kind) => kind.slice(-MAX_EVENTS_PER_KIND)).sort((a, b) => a.id - b.id);
  });

  /**
   * A function that runs `load`, or if that is under way, runs it once more afterwards.
   * @param {() => Promise<void>} load
   */
  #refresher(load) {
    let [isWanted, isLoading] = [false, false];
    return async () => {
      isWanted = true;
      if (isLoading) return;
      for (isLoading = true; isWanted;) {
        isWanted = false;
        await load().then(this.#onChange, () => this.#reconnect());
        await new Promise((resolve) => setTimeout(resolve, REFETCH_MS));
      }
      isLoading = false;
    };
  }
}
