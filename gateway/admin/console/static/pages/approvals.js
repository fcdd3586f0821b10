import { get, post } from "../api.js";
import { revealed } from "../format.js";
import { card, empty, facts, field, fill, h, pill, runLink, table, time, withCode } from "../ui.js";

export const title = "Approvals";
export const about = "Tool calls that wait for a person. Silence denies.";

const MAX_REASON_LENGTH = 1000;
const CLIENTS = { waiting: "Waiting", left: "Has left; a retry gets the decision", answered: "Has the decision" };
const PAST_COLUMNS = [
  ["Call", (past) => [h("code", revealed(past.tool)), h("pre", revealed(past.arguments))]],
  ["Decision", (past) => [pill(past.status), past.decided_by && h("p.muted", `by ${past.decided_by}`)], "tight"],
  ["Reason", (past) => past.reason ?? "–"],
  ["Run", (past) => runLink(past.run, past.key), "roomy"],
  ["Asked", (past) => time(past.created_at)],
];

export const listPending = () => get("approvals");

export async function render(_, { me, signal, onPending }) {
  const [pending, all] = await Promise.all([listPending(), get("approvals", { status: "all" })]);
  const past = all.filter((approval) => approval.status !== "pending");
  const nothing = empty(
    "No call is waiting",
    withCode("A tool rule with `action: approve` holds its calls here. New ones appear by themselves."),
  );
  const list = h("ol.cards");
  const problem = h("p.problem", { role: "alert" });
  const entries = new Map();

  // Entries are only added at the end, and never removed, so no other call's button slides under the pointer.
  function update(listed) {
    problem.textContent = listed.message ?? "";
    if (listed instanceof Error) return;
    for (const approval of listed.filter(({ id }) => !entries.has(id))) {
      entries.set(approval.id, entry(approval, me.role !== "viewer"));
      list.append(entries.get(approval.id).element);
    }
    for (const [id, { refresh }] of entries) refresh(listed.find((approval) => approval.id === id));
    nothing.hidden = entries.size > 0;
    list.hidden = !nothing.hidden;
  }

  update(pending);
  onPending(update, signal);
  return [problem, nothing, list, past.length > 0 && card("Earlier, in the last day", table(PAST_COLUMNS, past))];
}

function entry(approval, mayDecide) {
  const path = `approvals/${encodeURIComponent(approval.id)}`;
  const status = h("span", pill("pending"));
  const presence = h("span");
  const expiry = h("span", time(approval.expires_at));
  const hint = mayDecide
    ? "The agent gets this call only if you approve."
    : "This token may only view. Deciding needs the role approver.";
  const result = h("p.result", { role: "status", tabindex: -1 }, h("span.muted", hint));
  const reason = h("input", {
    maxlength: MAX_REASON_LENGTH,
    placeholder: "On record. A denial's goes to the agent too.",
  });
  const controls = h(
    "fieldset.actions",
    { disabled: !mayDecide },
    field("Reason", reason),
    h("button.primary", { onclick: () => decide("approve") }, "Approve"),
    h("button.danger", { onclick: () => decide("deny") }, "Deny"),
  );
  let shownState = "pending";
  let isOver = false;

  function settle({ status: state, decided_by, reason: why, client, expires_at }) {
    if (shownState !== "pending" && state === "pending") return; // a list that was read before the decision
    presence.textContent = CLIENTS[client] ?? "–";
    isOver = !client || client === "answered";
    if (state === "pending" || state === shownState) return;
    shownState = state;
    fill(expiry, time(expires_at));
    controls.disabled = true;
    fill(status, pill(state));
    fill(result, `This call was ${state}`, decided_by && ` by ${decided_by}`, why ? `: ${why}` : ".").classList.remove(
      "problem",
    );
  }

  async function decide(verb) {
    controls.disabled = true;
    try {
      settle(await post(`${path}/${verb}`, { reason: reason.value }));
    } catch (error) {
      fill(result, withCode(error.message)).classList.add("problem");
      controls.disabled = shownState !== "pending";
    }
    result.focus();
  }

  const element = h(
    "li.card",
    h("div.spread", h("h2", h("code", revealed(approval.tool))), status),
    approval.rules.map((rule) => h("p", withCode(revealed(rule)))),
    // The exact text: parsing it to indent it could round a number or drop a doubled key.
    h("pre.whole", revealed(approval.arguments)),
    facts([
      ["Key", approval.key],
      ["User", approval.user],
      ["Run", runLink(approval.run, approval.key)],
      ["Asked", time(approval.created_at)],
      ["Expires", expiry],
      ["Client", presence],
    ]),
    controls,
    result,
  );
  // If this fails, the next poll asks again.
  return { element, refresh: (listed) => (listed ? settle(listed) : isOver || get(path).then(settle, () => {})) };
}
