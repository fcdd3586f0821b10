import { get } from "../api.js";
import { words } from "../format.js";
import { address } from "../route.js";
import { empty, facts, h, link, runLink, time, withCode } from "../ui.js";

export const title = "Alerts";
export const about = "Where a key left its own baseline. Each incident is raised once.";
export const filters = ["key"];

export async function render({ key }) {
  const alerts = await get("alerts", { key });
  if (!alerts.length) {
    return empty(
      "No alerts",
      "The gateway watches for cost spikes, costly runs, falling cache hits, tool drift and changed models.",
    );
  }
  return h("ol.cards", alerts.map(entry));
}

function entry(alert) {
  return h(
    "li.card",
    h("div.spread", h("h2", words(alert.kind)), h("span.muted", time(alert.raised_at))),
    h("p", withCode(alert.message)),
    facts([
      ["Run", alert.kind === "costly_run" ? runLink(alert.subject, alert.key) : null],
      ["Causes", alert.kind === "cache_drop" ? link(address("cache", { key: alert.key }), "Cache") : null],
      ["Key", alert.key && link(address("runs", { key: alert.key }), alert.key)],
      ["Last seen", time(alert.last_seen_at)],
    ]),
  );
}
