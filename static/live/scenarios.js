// The buttons that start and stop scenarios.

import { api, messageOf } from "../lib/api.js";
import { byId, h, onClick, patch } from "../lib/dom.js";

/** @import { View } from "./view.js" */

/** @param {View} view */
export function showScenarios(view) {
  const list = byId("scenarios");
  /** @type {{name: string, title: string, watch: string}[]} */
  let scenarios = [];
  /** @type {{name: string, error: string} | undefined} */
  let refused;

  onClick(list, "scenario", async (name) => {
    const status = view.feed.frame?.scenario;
    const isStop = status?.running && status.name === name;
    refused = await (isStop ? api("DELETE", "scenarios") : api("POST", `scenarios/${name}`)).then(
      () => undefined,
      (error) => ({ name, error: messageOf(error) }),
    );
    view.resume();
    if (!isStop && !refused) {
      view.select(undefined);
      view.setSpan(20_000);
      // On a narrow screen the maps are elsewhere.
      byId("managed").scrollIntoView({ block: "nearest", behavior: "smooth" });
    }
  });

  const load = async () => {
    scenarios = await api("GET", "scenarios");
    view.redraw();
  };
  // While the server is away the page says so, and this is tried again.
  const keepLoading = () => load().catch(() => setTimeout(keepLoading, 1000));
  keepLoading();

  view.onDraw(() => {
    const status = view.feed.frame?.scenario;
    const items = scenarios.map(({ name, title, watch }) => {
      const isRunning = status?.name === name && status.running;
      const error = [refused, status].find((it) => it?.name === name)?.error;
      const verb = isRunning ? "Stop" : "Run";
      return h(
        "article",
        { "aria-current": isRunning && "true" },
        h("h3", {}, title),
        h(
          "button",
          {
            type: "button",
            class: isRunning ? "small primary" : "small",
            "data-scenario": name,
            "aria-label": `${verb}: ${title}`,
          },
          verb,
        ),
        h("p", { class: "muted" }, watch),
        error && h("p", { class: "notice bad", role: "alert" }, error),
      );
    });
    patch(list, h("p", {}, "Each runs real work for about 12 seconds, and cleans up after itself."), items);
  });
}
