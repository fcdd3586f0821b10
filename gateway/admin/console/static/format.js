// Figures and names for people.

const number = (options) => new Intl.NumberFormat("en-US", options).format;
const date = (options) => (at) => new Date(at).toLocaleString("en-US", { hourCycle: "h23", ...options });
const orDash = (format) => (value) => (value == null ? "–" : format(value));
const dollars = (options) => number({ style: "currency", currency: "USD", ...options });

const cents = dollars({});
const smallChange = dollars({ minimumFractionDigits: 4 });
const specks = dollars({ maximumSignificantDigits: 2 });

export const usd = orDash((value) =>
  (value === 0 || value >= 1 ? cents : value >= 0.0001 ? smallChange : specks)(value),
);
export const count = number({});
export const percent = orDash(number({ style: "percent" }));
export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
export const cacheHits = (usage) => percent(usage.input_tokens ? usage.cached_tokens / usage.input_tokens : null);

export const duration = orDash((seconds) => {
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 2 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
});

const DAY = { month: "short", day: "numeric" };
export const utcDay = date({ ...DAY, timeZone: "UTC" });
export const minute = date({ ...DAY, hour: "2-digit", minute: "2-digit" });
export const second = date({ ...DAY, hour: "2-digit", minute: "2-digit", second: "2-digit" });

export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Spells out the characters that could hide or reorder what an approver reads. */
export function revealed(text) {
  const unseen = /(?![\n\t])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}]/gu;
  return text.replace(unseen, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}
