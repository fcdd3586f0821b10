// The page and its filters live in the fragment, so every view has an address: #/runs?status=refused

import { toQuery } from "./api.js";

const DEFAULT_HOURS = "24";

export function current() {
  const [, page, query] = location.hash.match(/^#\/([^?]*)\??(.*)/) ?? [];
  return { page: page || "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

export const scopeOf = (query) => ({ key: query.key, hours: query.hours || DEFAULT_HOURS });

/** The chosen key and period go along from page to page. */
export function address(page, query = {}) {
  const { key, hours } = current().query;
  return `#/${page}?${toQuery({ key, hours, ...query })}`.replace(/\?$/, "");
}

export const runAddress = (run, key, step) => address("run", { name: run, of: key, step });

export function change(values) {
  const { page, query } = current();
  location.hash = address(page, { ...query, ...values });
}
