import { get } from "../api.js";
import { cacheHits, count, duration, usd } from "../format.js";
import { address, change, runAddress } from "../route.js";
import { choice, empty, field, h, link, pill, pills, runLink, table, tableRows, time } from "../ui.js";

export const title = "Runs";
export const about = "Every step from a user's message to the final answer. The latest comes first.";
export const filters = ["key", "hours"];

const FILTERS = ["status", "outcome", "flag", "model", "user", "prompt_version", "min_usd"];
const COLUMNS = [
  [
    "Run",
    (run) => [runLink(run.run, run.key), h("p.muted", [run.key, run.user, ...run.models].filter(Boolean).join(" · "))],
  ],
  ["Started", (run) => time(run.started_at)],
  ["Ended", (run) => (run.error ? pill(run.error, "bad") : pill(run.outcome ?? run.status))],
  ["Findings", (run) => pills(run.flags.filter((flag) => flag !== run.error))],
  ["Steps", (run) => count(run.steps), "number"],
  ["Time", (run) => duration(run.seconds), "number"],
  ["Cache hits", cacheHits, "number"],
  ["Cost", (run) => h("strong", usd(run.cost_usd)), "number"],
];

export async function render(query) {
  const chosen = Object.fromEntries(FILTERS.map((name) => [name, query[name]]));
  const wanted = { ...chosen, key: query.key, since: new Date(Date.now() - query.hours * 3_600_000).toJSON() };
  const first = await get("runs", wanted);
  const isFiltered = FILTERS.some((name) => query[name]);
  const nothing = isFiltered
    ? empty("No run matches these filters", link(address("runs"), "Clear the filters"))
    : empty("No runs in this period", "Choose a longer period or another key, or send a request through the gateway.");
  return [
    finder(query),
    filterForm(query, isFiltered),
    first.runs.length || first.next ? listing(first, wanted) : nothing,
  ];
}

function filterForm(query, isFiltered) {
  const input = (name, more) => h("input", { name, id: `filter-${name}`, value: query[name], ...more });
  const apply = (event) => {
    event.preventDefault();
    change(Object.fromEntries([...new FormData(event.currentTarget)].map(([name, value]) => [name, value.trim()])));
  };
  const onchange = (event) => event.target.matches("select") && event.currentTarget.requestSubmit();
  const any = (...values) => [["", "Any"], ...values.map((value) => [value, value])];
  return h(
    "form.filters",
    { onsubmit: apply, onchange, "aria-label": "Filters" },
    field("Status", choice("status", query.status, any("ok", "refused", "failed"))),
    field("Outcome", choice("outcome", query.outcome, any("accepted", "rejected", "none"))),
    field("Finding", input("flag")),
    field("Model", input("model")),
    field("User", input("user")),
    field("Prompt version", input("prompt_version")),
    field("Cost from ($)", input("min_usd", { type: "number", min: 0, step: "any" })),
    h("div.actions", h("button", { id: "apply" }, "Filter"), isFiltered && link(address("runs"), "Clear")),
  );
}

function listing(first, wanted) {
  const list = table(COLUMNS, first.runs);
  const problem = h("p.problem", { role: "alert" });
  const more = h("button", { onclick: loadMore, hidden: !first.next }, "Show older runs");
  let cursor = first.next;

  async function loadMore() {
    more.disabled = true;
    try {
      const page = await get("runs", { ...wanted, cursor });
      const rows = tableRows(COLUMNS, page.runs);
      list.tBodies[0].append(...rows);
      rows[0]?.querySelector("a").focus();
      cursor = page.next;
      more.hidden = !cursor;
      problem.textContent = "";
    } catch (error) {
      problem.textContent = error.message;
    }
    more.disabled = false;
  }

  return h("section.card", list, problem, more);
}

function finder({ key }) {
  const name = h("input", {
    required: true,
    size: 36,
    "aria-label": "Run id",
    placeholder: "A run's id, as in x-tidegate-run",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = runAddress(name.value.trim(), key);
  };
  return h("form.actions", { onsubmit }, name, h("button", "Open run"));
}
