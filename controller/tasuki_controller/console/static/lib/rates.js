// Turns the counters seen at each refresh into rates.

const KEPT = 30;
const FORGOTTEN_MS = 60_000;
const counters = new Map();

/** Notes a counter's value, and returns its recent rates per second, oldest first. */
export function rates(name, value) {
  const [at, total] = [performance.now(), Number(value ?? 0)];
  const last = counters.get(name);
  if (!last || total < last.total || at - last.at > FORGOTTEN_MS) {
    counters.set(name, { at, total, rates: [] });
  } else if (at - last.at >= 900) {
    const rate = (1000 * (total - last.total)) / (at - last.at);
    counters.set(name, { at, total, rates: [...last.rates, rate].slice(-KEPT) });
  }
  return counters.get(name).rates;
}
