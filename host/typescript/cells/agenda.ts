/** The order of one run's items: its inputs, with the timers that fire before, between and after them. */

import TinyQueue from "tinyqueue";
import { type Timer, TimerKind } from "../../../proto/typescript/v1/host_pb.js";
import type { Batch } from "./batch.js";

/** By time, and then by name. Names go by code point, as UTF-8 does and `<` does not. */
function inOrder(a: Timer, b: Timer): number {
  return Number(a.timeMs - b.timeMs) || Buffer.compare(Buffer.from(a.name), Buffer.from(b.name));
}

export class Agenda {
  private readonly horizon: bigint;
  private readonly live: Map<string, Timer>;
  /** Of the event timers. One that is no longer live is passed over. */
  private readonly due: TinyQueue<Timer>;
  private readonly wall: Iterator<Timer, undefined>;
  /** More timers of the horizon's own time may not have fitted in the message, so none fires after the last sent. */
  private readonly last: Timer | undefined;

  constructor(
    private readonly batch: Batch,
    run: number,
    private position: number,
    private readonly end: number,
  ) {
    const sent = batch.timers.get(run) ?? [];
    const events = sent.filter((timer) => timer.kind === TimerKind.EVENT).sort(inOrder);
    this.horizon = batch.work.horizons[run] as bigint;
    this.live = new Map(sent.map((timer) => [timer.name, timer]));
    this.last = events.at(-1)?.timeMs === this.horizon ? events.at(-1) : undefined;
    this.due = new TinyQueue(events, inOrder);
    this.wall = sent.filter((timer) => timer.kind === TimerKind.WALL).values();
  }

  /** An input's position, a timer to fire, or undefined at the end of the run. */
  next(): number | Timer | undefined {
    const hasInput = this.position < this.end;
    const watermark = hasInput ? this.batch.work.watermarks[this.position] : this.horizon;
    for (let timer = this.due.peek(); timer && timer.timeMs <= (watermark ?? -Infinity); timer = this.due.peek()) {
      this.due.pop();
      if (this.take(timer)) return this.last && inOrder(timer, this.last) > 0 ? undefined : timer;
    }
    if (hasInput) return this.position++;
    for (;;) {
      const timer = this.wall.next().value;
      if (!timer || this.take(timer)) return timer;
    }
  }

  /** The timer calls of an item that is done. */
  note(calls: readonly Timer[]): void {
    for (const call of calls) {
      this.live.delete(call.name);
      if (call.kind === TimerKind.EVENT && call.timeMs <= this.horizon) {
        this.live.set(call.name, call);
        this.due.push(call);
      }
    }
  }

  private take(timer: Timer): boolean {
    return this.live.get(timer.name) === timer && this.live.delete(timer.name);
  }
}
