import { get } from "../api.js";
import { chart } from "../chart.js";
import { count, percent, plural, usd, words } from "../format.js";
import { address } from "../route.js";
import { card, empty, h, link, pill, stats, table, withCode } from "../ui.js";

export const title = "Overview";
export const about = "What your agents spent, and how well the prompt cache served them.";
export const filters = ["key", "hours"];

const MAX_ROWS = 10;

export async function render({ key, hours }) {
  const [spend, alerts] = await Promise.all([get("spend", { key, hours }), get("alerts", { key })]);
  const { total } = spend;
  if (!total.requests) {
    const base = h("code", new URL("../v1", location.href).href);
    return empty("No requests in this period", ["Set an agent's base URL to ", base, ", and its runs appear here."]);
  }
  const recent = alerts.filter((alert) => Date.parse(alert.last_seen_at) >= Date.parse(total.at));
  return [
    recent.length > 0 && alertNotice(recent),
    spend.is_partial &&
      h("p.muted", withCode(`These figures begin on ${total.at.slice(0, 10)}. To keep more, raise \`journal.days\`.`)),
    stats(
      ["Spend", usd(total.cost_usd), `${count(total.input_tokens + total.output_tokens)} tokens`],
      ["Requests", count(total.requests), `${count(total.failed)} refused or failed`],
      ["Cache hits", percent(total.cache_hit_rate), "of input tokens"],
      [
        "Lost to cache misses",
        usd(total.lost_cache_usd),
        total.lost_cache_usd > 0 && link(address("cache"), "See why"),
      ],
    ),
    h("div.pair", spendChart(spend), cacheChart(spend)),
    h("div.pair", dearestKeys(spend), commonestFindings(spend)),
  ];
}

function alertNotice(alerts) {
  const kinds = [...new Set(alerts.map((alert) => words(alert.kind).toLowerCase()))].join(", ");
  return h(
    "a.notice",
    { href: address("alerts") },
    h("strong", plural(alerts.length, "alert")),
    ` in this period: ${kinds}`,
  );
}

function spendChart(spend) {
  return chart(spend, {
    title: "Spend",
    layers: [
      ["lost_cache", (point) => point.lost_cache_usd],
      ["prompt", (point) => point.cost_usd - point.lost_cache_usd],
    ],
    legend: [["lost_cache", "Lost to cache misses"]],
    format: (value) => usd(value).replace(/(\.\d\d+?)0+$/, "$1"),
    describe: (point) =>
      `${usd(point.cost_usd)} for ${plural(point.requests, "request")}, ${usd(point.lost_cache_usd)} lost`,
  });
}

function cacheChart(spend) {
  return chart(spend, {
    title: "Cache hits",
    layers: [["output", (point) => point.cache_hit_rate ?? 0]],
    top: 1,
    format: percent,
    describe: (point) =>
      point.input_tokens ? `${percent(point.cache_hit_rate)} of ${count(point.input_tokens)} tokens` : "no input",
  });
}

function dearestKeys(spend) {
  const columns = [
    ["Key", ([key]) => link(address("runs", { key }), key)],
    ["Requests", ([, sums]) => count(sums.requests), "number"],
    ["Cache hits", ([, sums]) => percent(sums.cache_hit_rate), "number"],
    ["Spend", ([, sums]) => usd(sums.cost_usd), "number"],
  ];
  return card("Dearest keys", table(columns, Object.entries(spend.by_key).slice(0, MAX_ROWS)));
}

function commonestFindings(spend) {
  const row = ([name, requests]) =>
    h("li.spread", link(address("findings", { name }), pill(name)), h("span.muted", plural(requests, "request")));
  const rows = Object.entries(spend.findings).slice(0, MAX_ROWS).map(row);
  return card("Commonest findings", rows.length ? h("ul.rows", rows) : h("p.muted", "The guards flagged nothing."));
}
