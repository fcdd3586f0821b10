// Columns over time. The pointer or the arrow keys pick one, and its figures are read out above.

import { minute, utcDay } from "./format.js";
import { h } from "./ui.js";

const DAY_SECONDS = 86_400;

/** `layers` are [CSS class, value of a point], from the top of a column down. */
export function chart(spend, { title, layers, top, format, describe, legend }) {
  const { points } = spend;
  const when = (point) => (spend.bucket_seconds < DAY_SECONDS ? minute : utcDay)(point.at);
  const ceiling =
    top ?? roundUp(Math.max(...points.map((point) => layers.reduce((sum, [, of]) => sum + of(point), 0))));
  const layer = (point, [style, of]) => of(point) > 0 && h(`i.${style}`, { "--share": of(point) / ceiling });
  const columns = points.map((point, index) =>
    h(
      "div",
      { onpointerenter: () => pick(index) },
      layers.map((each) => layer(point, each)),
    ),
  );
  const readout = h("p.muted.readout", { "aria-live": "polite" });
  let picked = 0;

  function pick(index) {
    columns[picked].classList.remove("picked");
    picked = Math.max(0, Math.min(points.length - 1, index));
    columns[picked].classList.add("picked");
    readout.textContent = `${when(points[picked])}: ${describe(points[picked])}`;
  }

  function onkeydown(event) {
    const target = { ArrowLeft: picked - 1, ArrowRight: picked + 1, Home: 0, End: points.length }[event.key];
    if (target === undefined) return;
    event.preventDefault();
    pick(target);
  }

  pick(points.findLastIndex((point) => point.requests));
  const label = `${title} over time. The arrow keys move through it.`;
  return h(
    "section.card",
    h(
      "div.spread",
      h("h2", title),
      h(
        "span.legend",
        legend?.map(([style, text]) => h("span", swatch(style), text)),
      ),
    ),
    readout,
    h(
      "div.chart",
      h(
        "div.scale",
        [1, 0.5, 0].map((share) => h("span", format(ceiling * share))),
      ),
      h("div.columns", { tabindex: 0, role: "group", "aria-label": label, onkeydown }, columns),
      h("div.span", h("span", when(points[0])), h("span", when(points.at(-1)))),
    ),
  );
}

export const swatch = (style) => h(`i.swatch.${style}`);

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].find((step) => step * unit >= value) * unit;
}
