/** Keeps a write that a handler did not await from failing unseen, or from ending the process. */

import type { Holding } from "./holding.js";

/** A promise that knows whether anything has waited on it, and is never an unhandled rejection. */
class Watched<T> implements Promise<T> {
  readonly [Symbol.toStringTag] = "Promise";
  isAwaited = false;

  constructor(private readonly promise: Promise<T>) {}

  // biome-ignore lint/suspicious/noThenProperty: `await` calls this, as it would not on a native promise
  then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return this.promise.then(fulfilled, rejected);
  }

  catch<B = never>(rejected?: ((reason: unknown) => B | PromiseLike<B>) | null): Promise<T | B> {
    return this.then(undefined, rejected);
  }

  finally(settled?: (() => void) | null): Promise<T> {
    return this.then().finally(settled);
  }
}

/** The commits and memos of one call of a handler. */
export class Writes {
  private readonly unsettled = new Set<Promise<void>>();
  private failures: { watched: Watched<unknown>; error: unknown }[] = [];

  constructor(
    private readonly holding: Holding,
    /** No handler is left to fail. */
    private isFinished: boolean,
  ) {}

  watch<T>(write: Promise<T>): Promise<T> {
    const watched = new Watched(write);
    const settled: Promise<void> = write.then(
      () => void this.unsettled.delete(settled),
      (error) => {
        this.unsettled.delete(settled);
        if (watched.isAwaited) return;
        if (this.isFinished) this.holding.warn("made a write that nothing awaited, and it failed", error);
        else this.failures.push({ watched, error });
      },
    );
    this.unsettled.add(settled);
    return watched;
  }

  /** Waits for those still in progress, then throws the first failure that nothing waited for. */
  async finish(): Promise<void> {
    while (this.unsettled.size > 0) await Promise.all(this.unsettled);
    this.isFinished = true;
    const unseen = this.failures.find((failure) => !failure.watched.isAwaited);
    if (unseen) throw unseen.error;
  }
}
