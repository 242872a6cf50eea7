/** Lets any number of operations share an `AbortSignal`, on which Node adds and removes listeners in linear time. */

const listeners = new WeakMap<AbortSignal, Set<() => void>>();

/** Calls `listener` when the signal is aborted, or now if it has been. Gives a function that calls that off. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) listener();
  const all = listeners.get(signal) ?? listen(signal);
  all.add(listener);
  return () => all.delete(listener);
}

function listen(signal: AbortSignal): Set<() => void> {
  const all = new Set<() => void>();
  listeners.set(signal, all);
  signal.addEventListener("abort", () => {
    for (const listener of all) listener();
  });
  return all;
}

/** Settles as `work` does, or sooner with the signal's reason. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  if (!signal) return work;
  return new Promise((resolve, reject) => {
    work.then(resolve, reject).finally(onAbort(signal, () => reject(signal.reason)));
  });
}

/** A timer of Node's that is any longer fires at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Gives `work` a signal that is aborted with any of these, or at the limit. The timer keeps no process alive. */
export async function within<T>(
  signals: (AbortSignal | undefined)[],
  work: (signal: AbortSignal) => Promise<T>,
  limit?: { ms: number; error(): unknown },
): Promise<T> {
  // On Node 20, `AbortSignal.any` leaks for as long as its sources live.
  const any = new AbortController();
  const forgets = signals.map((each) => each && onAbort(each, () => any.abort(each.reason)));
  const timer = limit && setTimeout(() => any.abort(limit.error()), Math.min(limit.ms, LONGEST_TIMER_MS)).unref();
  try {
    return await work(any.signal);
  } finally {
    clearTimeout(timer);
    for (const forget of forgets) forget?.();
  }
}
