// Numbers and times, for people.

let skew = 0;

/** Ages are measured on the controller's clock. */
export function setClock(nowMs) {
  skew = Number(nowMs) - Date.now();
}

export const now = () => Date.now() + skew;

export const num = (value) => Number(value ?? 0);

export const sum = (items, field) => items.reduce((total, item) => total + num(item[field]), 0);

export const count = (value) => BigInt(value ?? 0).toLocaleString("en");

export const plural = (value, one, many = `${one}s`) => `${count(value)} ${num(value) === 1 ? one : many}`;

const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const short = (value) => SHORT.format(num(value));

export const perSecond = (rate) => (rate === undefined ? "–" : `${short(rate >= 10 ? Math.round(rate) : rate)}/s`);

export function bytes(value) {
  const power = Math.min(3, Math.floor(Math.log2(num(value) || 1) / 10));
  return `${(num(value) / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function span(ms) {
  for (const [unit, length] of [["days", 86_400_000], ["h", 3_600_000], ["min", 60_000]]) {
    if (ms >= 2 * length) return `${Math.round(ms / length)} ${unit}`;
  }
  return ms < 1000 ? `${Math.max(0, Math.round(ms))} ms` : `${Number((ms / 1000).toFixed(ms < 10_000 ? 1 : 0))} s`;
}

export function relative(ms) {
  const ahead = num(ms) - now();
  if (Math.abs(ahead) < 1000) return "just now";
  const length = span(Math.round(Math.abs(ahead) / 1000) * 1000);
  return ahead > 0 ? `in ${length}` : `${length} ago`;
}

const MOMENT = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit",
  hourCycle: "h23", timeZoneName: "short",
});

/** An event time may be outside the calendar. */
export const moment = (ms) => (Math.abs(num(ms)) <= 8.64e15 ? MOMENT.format(num(ms)) : `${ms} ms`);
