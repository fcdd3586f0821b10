import { get } from "../api.js";
import { swatch } from "../chart.js";
import { cacheHits, count, duration, percent, plural, usd, words } from "../format.js";
import { address, runAddress } from "../route.js";
import { card, facts, fix, h, link, pill, stats, time } from "../ui.js";
import { waterfall } from "../waterfall.js";

export const titleOf = ({ name = "" }) => `Run ${name}`;

const STEPS_A_PAGE = 200;
const CAUSES = {
  large_results: "Large tool results",
  model: "A dearer model",
  gateway_calls: "The gateway's own calls",
  surcharges: "Searches, advisors and media",
  unrecorded: "Not in the journal",
  client: "The agent and its tools",
  approval: "Waiting for approval",
};
const nameOf = (cause) => CAUSES[cause] ?? words(cause);

export async function render(query) {
  const offset = Number(query.offset ?? 0);
  const run = await get(`runs/${encodeURIComponent(query.name ?? "")}`, { key: query.of, offset, limit: STEPS_A_PAGE });
  const usually = (text) => (run.usual ? `usually ${text(run.usual)}` : "no usual run yet");
  return [
    h("div", h("p.lead", run.summary), identity(run)),
    stats(
      ["Cost", usd(run.cost_usd), usually((usual) => usd(usual.cost_usd))],
      ["Time", duration(run.seconds), usually((usual) => duration(usual.seconds))],
      ["Steps", count(run.steps), usually((usual) => count(usual.steps))],
      ["Cache hits", cacheHits(run), `of ${count(run.input_tokens)} input tokens`],
    ),
    h("div.pair.uneven", costSplit(run), timeSplit(run)),
    card("Steps", waterfall(run, offset, query.step), pager(run, query, offset)),
  ];
}

function identity(run) {
  const { usual } = run;
  return facts([
    ["Ended", run.error ? pill(run.error, "bad") : pill(run.status)],
    ["Outcome", run.outcome && pill(run.outcome)],
    ["Started", time(run.started_at)],
    ["Key", link(address("runs", { key: run.key }), run.key)],
    ["Policy", run.policy],
    ["User", run.user],
    ["Model", run.models.join(", ")],
    ["Usual run", usual && link(runAddress(usual.run, run.key), `the median of ${plural(usual.among, "run")}`)],
  ]);
}

function costSplit(run) {
  const parts = run.cost_split.map((part) => ({ ...part, amount: part.usd, usual: part.usual_usd }));
  return card("Where the money went", split(parts, usd));
}

function timeSplit(run) {
  const parts = run.time_split.map((part) => ({ ...part, amount: part.seconds, usual: part.usual_seconds }));
  return card("Where the time went", split(parts, duration));
}

function split(parts, format) {
  const total = parts.reduce((sum, part) => sum + part.amount, 0);
  if (!total) return h("p.muted", "Nothing was spent.");
  const slice = (part) => part.amount > 0 && h(`i.${part.cause}`, { "--share": part.amount / total });
  const row = (part) =>
    h(
      "li",
      h(
        "div.spread",
        h("span", swatch(part.cause), nameOf(part.cause), h("span.muted", ` ${percent(part.amount / total)}`)),
        h(
          "span.number",
          part.usual !== null && h("span.muted", `usually ${format(part.usual)} · `),
          h("strong", format(part.amount)),
        ),
      ),
      part.evidence?.map((line) => h("p.muted", line)),
      fix(part.fix),
    );
  return [h("div.stack", parts.map(slice)), h("ul.rows", parts.map(row))];
}

function pager(run, query, offset) {
  if (run.steps <= STEPS_A_PAGE) return null;
  const to = (start, text) => link(address("run", { ...query, offset: start }), text);
  const end = offset + run.timeline.length;
  return h(
    "div.actions",
    h("span.muted", `Steps ${count(offset + 1)} to ${count(end)} of ${count(run.steps)}`),
    offset > 0 && to(Math.max(0, offset - STEPS_A_PAGE), "Earlier steps"),
    end < run.steps && to(end, "Later steps"),
  );
}
