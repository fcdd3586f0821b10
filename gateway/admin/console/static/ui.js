// The parts that pages are made of. A string only ever becomes a text node or an attribute's value.

import { second } from "./format.js";
import { runAddress } from "./route.js";

/** h("a.pill", {href}, "text"). Attributes may be left out; `on…` ones are listeners, and `--…` ones CSS variables. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const empty = (title, advice) => h("div.empty", h("strong", title), h("p.muted", advice));
export const link = (href, text) => h("a", { href }, text);
export const runLink = (run, key, step) => link(runAddress(run, key, step), run);
export const time = (at) => h("time", { datetime: at }, second(at));
export const fix = (text) => (text ? h("p.fix", h("strong", "Fix "), withCode(text)) : null);

/** The gateway's messages put names in backticks. */
export const withCode = (text) => text.split(/`([^`]+)`/).map((piece, index) => (index % 2 ? h("code", piece) : piece));

export function stats(...rows) {
  const stat = ([label, value, note]) => h("div.card", h("dt", label), h("dd.figure", value), h("dd.muted", note));
  return h("dl.stats", rows.map(stat));
}

/** Pairs of a name and a value. Those with no value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => (value ?? "") !== "");
  return h(
    "dl.facts",
    known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
  );
}

export function findingDetail({ at, detail: { excerpt, ...rest } }) {
  const text = (value) => (Array.isArray(value) ? value.map(text).join(", ") : plain(value));
  const plain = (value) => (value && typeof value === "object" ? JSON.stringify(value) : String(value ?? ""));
  const pairs = Object.entries({ at, ...rest }).map(([name, value]) => [name.replaceAll("_", " "), text(value)]);
  return [facts(pairs), excerpt ? h("pre", excerpt) : null];
}

/** A column is [heading, cell of a row, CSS class]. */
export function table(columns, rows) {
  const headings = columns.map(([heading, , style]) => h("th", { scope: "col", class: style }, heading));
  return h("table", h("thead", h("tr", headings)), h("tbody", tableRows(columns, rows)));
}

export function tableRows(columns, rows) {
  const cell = (row, [heading, of, style]) => h("td", { class: style, "data-label": heading }, h("div", [of(row)]));
  return rows.map((row) =>
    h(
      "tr",
      columns.map((column) => cell(row, column)),
    ),
  );
}

const TONES = {
  good: ["ok", "accepted", "approved"],
  bad: ["refused", "failed", "rejected", "denied", "injection", "secret", "pii", "prompt_leak", "tool_rule"],
  warn: [
    "pending",
    "prefix_mutated",
    "repeating",
    "withheld",
    "approval_required",
    "fallback",
    "loop_detected",
    "tool_denied",
  ],
};

export function pill(text, tone = Object.keys(TONES).find((name) => TONES[name].includes(text))) {
  return h(`span.pill.${tone ?? "neutral"}`, text);
}

export const pills = (names) =>
  h(
    "span.pills",
    names.map((name) => pill(name)),
  );

export function field(label, control) {
  return h("label", label, control);
}

export function choice(name, value, options) {
  const option = ([key, text]) => h("option", { value: key, selected: key === (value ?? "") }, text);
  return h("select", { name, id: `filter-${name}` }, options.map(option));
}
