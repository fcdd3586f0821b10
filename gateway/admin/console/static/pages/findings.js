import { get } from "../api.js";
import { count } from "../format.js";
import { address } from "../route.js";
import { empty, findingDetail, h, pill, runLink, table, time } from "../ui.js";

export const title = "Findings";
export const about = "What the guards flagged or changed. The latest comes first.";
export const filters = ["key", "hours"];

const LIMIT = 200;
const COLUMNS = [
  ["Finding", ({ name, times }) => [pill(name), times > 1 && h("span.muted", ` × ${times}`)], "tight"],
  ["Detail", findingDetail],
  ["Run", (finding) => [runLink(finding.run, finding.key, finding.step), h("p.muted", finding.key)], "roomy"],
  ["When", (finding) => time(finding.time)],
];

export async function render({ key, hours, name }) {
  const [findings, spend] = await Promise.all([
    get("findings", { key, hours, name, limit: LIMIT }),
    get("spend", { key, hours }),
  ]);
  const chip = (value, ...text) => {
    const state = { id: `finding-${value}`, "aria-current": value === (name ?? "") && "true" };
    return h("a.chip", { href: address("findings", { name: value }), ...state }, text);
  };
  const chips = Object.entries(spend.findings).map(([flag, times]) =>
    chip(flag, flag, h("span.muted", ` ${count(times)}`)),
  );
  const cut =
    findings.length === LIMIT && h("p.muted", `These are the latest ${LIMIT}. Choose a finding or a key for others.`);
  return [
    (chips.length > 0 || Boolean(name)) && h("div.pills", chip("", "All"), chips),
    findings.length
      ? h("section.card", table(COLUMNS, folded(findings)), cut)
      : empty("No findings in this period", "Injections, personal data, repeats and broken tool rules appear here."),
  ];
}

/** The same finding in step after step of a run is one row. */
function folded(findings) {
  const groups = Map.groupBy(findings, ({ key, run, name, at, detail }) =>
    JSON.stringify([key, run, name, at, detail]),
  );
  return [...groups.values()].map((group) => ({ ...group[0], times: group.length }));
}
