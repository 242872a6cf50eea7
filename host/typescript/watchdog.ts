/** Notices, from the stream's thread, that the event loop is blocked, and says by what. The two share some memory. */

import type { Log } from "./logs.js";

export const BEAT_MS = 250;
const WARN_MS = 1000;
/** How long past its timeout a handler may hold the loop. By then the controller has counted the attempt. */
const STUCK_MS = 5000;

const [BEATS, RUNNING, WAITING] = [0, 1, 2];

/** One for each tasklet, in the order of `Hello.tasklets`, and then one for all the tasks. */
export interface Suspect {
  name: string;
  timeoutMs: number;
}

/** What the event loop is doing. Plain writes will do, as they are read only once it has stood still for a second. */
export class Activity {
  readonly slots: Int32Array;

  constructor(suspects: number) {
    this.slots = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT * (WAITING + suspects)));
  }

  beat(): void {
    Atomics.add(this.slots, BEATS, 1);
  }

  enter(tasklet: number): void {
    this.slots[RUNNING] = tasklet + 1;
  }

  leave(): void {
    this.slots[RUNNING] = 0;
  }

  /** Counts the tasklet's handlers that wait for a promise. */
  wait(tasklet: number, more: number): void {
    Atomics.add(this.slots, WAITING + tasklet, more);
  }

  /** Counts the streams under which tasks are held. */
  holdTasks(more: number): void {
    Atomics.add(this.slots, this.slots.length - 1, more);
  }
}

/** Call on the other thread. `onStuck` is called once the loop has been blocked past the timeout of all who may be. */
export function watch(slots: Int32Array, suspects: Suspect[], log: Log, onStuck: (culprit: string) => void): void {
  let [beats, blockedMs, hasWarned] = [0, 0, false];
  // Counting checks, not time, means that a process that was suspended is not taken for blocked.
  setInterval(() => {
    const seen = Atomics.load(slots, BEATS);
    if (seen !== beats) [beats, blockedMs, hasWarned] = [seen, 0, false];
    else blockedMs += BEAT_MS;
    if (blockedMs < WARN_MS) return;
    const running = suspects[Atomics.load(slots, RUNNING) - 1];
    const possible = running ? [running] : suspects.filter((_, at) => Atomics.load(slots, WAITING + at) > 0);
    if (!possible.length) return;
    const culprit = `${running ? "" : "probably "}a handler of ${possible.map(({ name }) => name).join(" or of ")}`;
    if (!hasWarned) {
      const advice = "Await the slow call, or move it to a worker thread.";
      log.warning(`${culprit} has blocked the event loop for 1 s, which stalls all work on this host. ${advice}`);
    }
    hasWarned = true;
    if (possible.every(({ timeoutMs }) => blockedMs > timeoutMs + STUCK_MS)) onStuck(culprit);
  }, BEAT_MS);
}
