// Signing in, the navigation, and showing the page that the address names.

import { forgetToken, get, hasToken, keepToken, session } from "./api.js";
import * as alerts from "./pages/alerts.js";
import * as approvals from "./pages/approvals.js";
import * as cache from "./pages/cache.js";
import * as findings from "./pages/findings.js";
import * as overview from "./pages/overview.js";
import * as rollout from "./pages/rollout.js";
import * as run from "./pages/run.js";
import * as runs from "./pages/runs.js";
import { address, change, current, scopeOf } from "./route.js";
import { empty, fill, h, withCode } from "./ui.js";

const LISTED = { overview, runs, cache, findings, alerts, rollout, approvals };
const PAGES = new Map(Object.entries({ ...LISTED, run }));
const NOWHERE = {
  title: "No such page",
  render: () => empty("This address leads nowhere", "Choose one of the pages."),
};
const POLL_MS = 3000;
const KEYS_OF_HOURS = 720;

const byId = (id) => document.getElementById(id);
const badge = h("span.badge");
const links = Object.entries(LISTED).map(([name, page]) => [name, h("a", page.title, page === approvals && badge)]);
const pendingWatchers = new EventTarget();
let me = null;
let keys = [];
let shown = { title: null, leaving: new AbortController() };

async function start() {
  const token = location.hash.match(/^#token=(.+)/)?.[1];
  if (token) {
    history.replaceState(null, "", location.pathname);
    keepToken(new URLSearchParams(`token=${token.replaceAll("+", "%2B")}`).get("token"));
  }
  if (me && !token) return show();
  if (!hasToken()) return showGate("");
  try {
    me = await get("whoami");
  } catch (error) {
    return showGate(error.message);
  }
  byId("token").value = "";
  byId("who").textContent = me.name === me.role ? me.name : `${me.name} (${me.role})`;
  byId("gate").hidden = true;
  byId("shell").hidden = false;
  refresh();
}

function showGate(problem) {
  me = null;
  shown.leaving.abort();
  fill(byId("page"));
  byId("shell").hidden = true;
  byId("gate").hidden = false;
  byId("sign-in-problem").textContent = problem;
  byId("token").select();
}

function signOut(problem) {
  forgetToken();
  showGate(problem);
}

async function show() {
  const { page: name, query } = current();
  const page = PAGES.get(name) ?? NOWHERE;
  const title = page.titleOf?.(query) ?? page.title;
  const [isFirst, isNew] = [shown.title === null, shown.title !== title];
  shown.leaving.abort();
  shown = { title, leaving: new AbortController() };
  const { signal } = shown.leaving;
  showFrame(name, page, title, query);
  const area = byId("page");
  area.ariaBusy = "true";
  if (isNew) fill(area, h("p.muted", "Loading…"));
  if (isNew && !isFirst) byId("title").focus();
  let content;
  try {
    content = await page.render({ ...query, ...scopeOf(query) }, { me, signal, onPending });
  } catch (error) {
    const retry = h("button", { onclick: refresh }, "Try again");
    content = h(
      "div.empty",
      { role: "alert" },
      h("strong", "This page did not load"),
      h("p", withCode(error.message)),
      retry,
    );
  }
  if (signal.aborted) return;
  const focused = area.contains(document.activeElement) && document.activeElement.id;
  fill(area, content).ariaBusy = "false";
  if (focused) byId(focused)?.focus();
  area.querySelector(".sought")?.scrollIntoView({ block: "center" });
}

function showFrame(name, page, title, query) {
  document.title = `${title} · Tidegate`;
  byId("title").textContent = title;
  byId("about").textContent = page.about ?? "";
  for (const [target, link] of links) {
    link.href = address(target);
    link.ariaCurrent = target === (page === run ? "runs" : name) ? "page" : null;
  }
  for (const filter of ["key", "hours"]) byId(filter).hidden = !page.filters?.includes(filter);
  byId("hours").value = scopeOf(query).hours;
  showKeys();
}

function showKeys() {
  const chosen = current().query.key ?? "";
  const options = [...new Set(["", ...keys, chosen])].map((key) => h("option", { value: key }, key || "All keys"));
  fill(byId("key"), options).value = chosen;
}

function onPending(listener, signal) {
  pendingWatchers.addEventListener("listed", ({ detail }) => listener(detail), { signal });
}

async function poll() {
  if (!me) return;
  const detail = await approvals.listPending().catch((error) => error);
  if (Array.isArray(detail)) badge.textContent = detail.length || "";
  pendingWatchers.dispatchEvent(new CustomEvent("listed", { detail }));
}

async function keepPolling() {
  if (!document.hidden) await poll();
  setTimeout(keepPolling, POLL_MS);
}

async function refresh() {
  show();
  poll();
  // The page itself reports an outage, and the list of keys can wait for the next refresh.
  const spend = await get("spend", { hours: KEYS_OF_HOURS }).catch(() => null);
  if (spend) keys = Object.keys(spend.by_key).sort();
  showKeys();
}

fill(
  document.querySelector("nav"),
  links.map(([, link]) => link),
);
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
  start();
};
byId("sign-out").onclick = () => signOut("");
byId("skip").onclick = () => byId("title").focus();
byId("refresh").onclick = refresh;
for (const filter of ["key", "hours"]) byId(filter).onchange = ({ target }) => change({ [filter]: target.value });
session.addEventListener("refused", () => signOut(me ? "The gateway no longer accepts this token." : ""));
addEventListener("hashchange", start);
start();
keepPolling();
