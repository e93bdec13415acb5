// Puts the live page together.

import { api, messageOf } from "../lib/api.js";
import { byId, h, patch } from "../lib/dom.js";
import { showDetails } from "./details.js";
import { showEvents } from "./events.js";
import { showForms } from "./forms.js";
import { showManaged, showNetwork } from "./memory.js";
import { showScenarios } from "./scenarios.js";
import { showTables } from "./tables.js";
import { showTimeline } from "./timeline.js";
import { View } from "./view.js";
import { segmented } from "./widgets.js";

const page = byId("live");
const view = new View(showStatus);
for (const show of [showManaged, showNetwork, showTimeline, showTables, showEvents, showDetails]) show(view);

view.onDraw(({ frame }) => {
  const hasJobs = "writable" in page.dataset || view.feed.jobs.length + view.feed.datasets.length > 0;
  page.classList.toggle("without-network", frame.network.total_segments === 0);
  page.classList.toggle("without-jobs", !hasJobs);
});
addEventListener("themechange", () => view.redraw());
addEventListener("keydown", ({ key, target }) => {
  if (key !== "Escape" || (target instanceof HTMLInputElement && target.type !== "range")) return;
  if (view.selected === undefined) view.resume();
  else view.select(undefined);
});

if ("writable" in page.dataset) {
  showScenarios(view);
  showForms(view.feed);
  showPanel();
  byId("reset").addEventListener("click", () => {
    if (!confirm("Cancel all jobs, remove all datasets and release all memory?")) return;
    api("POST", "reset").then(
      () => view.resume(),
      (error) => alert(messageOf(error)),
    );
  });
} else {
  byId("panel-tabs").append(h("h2", {}, "Details"));
}

function showPanel() {
  const panels = { scenarios: "Scenarios", actions: "Actions", details: "Details" };
  const open = (/** @type {string} */ choice) => {
    for (const id of Object.keys(panels)) byId(id).hidden = id !== choice;
  };
  const tabs = segmented("Panel", panels, "scenarios", open);
  const turnTo = (/** @type {keyof typeof panels} */ choice) => {
    tabs.show(choice);
    open(choice);
  };
  byId("panel-tabs").append(tabs.element);
  addEventListener("inspect", () => turnTo("details"));

  const welcome = byId("managed-map-area").appendChild(byId("welcome"));
  view.onDraw(({ holders }) => {
    welcome.hidden = holders.slots.length + holders.network.length > 0 || Boolean(view.pause);
  });
  byId("welcome-scenario").addEventListener("click", () => {
    turnTo("scenarios");
    byId("scenarios").querySelector("button")?.click();
  });
  byId("welcome-actions").addEventListener("click", () => {
    turnTo("actions");
    byId("actions").querySelector("input")?.focus();
  });
}

function showStatus() {
  const { trouble, frame } = view.feed;
  const [word, tone] = trouble
    ? ["Disconnected", "bad"]
    : view.pause
      ? ["Paused", "warn"]
      : frame
        ? ["Live", "ok"]
        : ["Connecting", ""];
  byId("connection").className = `badge ${tone}`;
  patch(byId("connection"), word);
  patch(byId("trouble"), Boolean(trouble) && `${trouble} This page shows what it last saw, and keeps trying.`);
  page.dataset.status = word.toLowerCase();
}
