import { get } from "../api.js";
import { count, plural, usd, words } from "../format.js";
import { address } from "../route.js";
import { empty, facts, fix, h, link, pill } from "../ui.js";

export const title = "Cache";
export const about = "What broke or missed the prompt cache, ranked by dollars lost.";
export const filters = ["key", "hours"];

export async function render({ key, hours }) {
  const mutations = await get("mutations", { key, hours });
  if (!mutations.length) {
    return empty("No cache was lost in this period", "A prompt that changes between steps appears here, with its fix.");
  }
  const worst = mutations[0].lost_usd || 1;
  return h(
    "ol.cards",
    mutations.map((mutation) => entry(mutation, worst)),
  );
}

function entry(mutation, worst) {
  const { key, mutated, prompt_version } = mutation;
  const runs = address("runs", mutated ? { key, flag: "prefix_mutated" } : { key, prompt_version });
  return h(
    "li.card",
    h(
      "div.spread",
      h("h2.pills", words(mutation.cause), mutated ? pill("prefix changed", "warn") : pill("prefix intact")),
      h("span", h("strong.figure", usd(mutation.lost_usd)), h("span.muted", " lost")),
    ),
    h("span.track", h("i.lost_cache", { "--start": 0, "--share": mutation.lost_usd / worst })),
    facts([
      ["At", mutation.at && h("code", mutation.at)],
      ["Key", key],
      ["Prompt version", prompt_version],
      ["Tokens lost", count(mutation.lost_tokens)],
      ["In", link(runs, plural(mutation.requests, "request"))],
    ]),
    fix(mutation.fix),
  );
}
