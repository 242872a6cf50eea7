/** A host's streams, one to the owner of each shard, each opened again whenever it ends. */

import { setTimeout as sleep } from "node:timers/promises";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { LONGEST_TIMER_MS, onAbort } from "../../proto/typescript/aborts.js";
import { TasukiError } from "../../proto/typescript/errors.js";
import { reconnectDelays } from "../../proto/typescript/transport.js";
import { AttachRequestSchema, AttachResponseSchema } from "../../proto/typescript/v1/host_pb.js";
import { Attachment, type Shared } from "./attachment.js";
import type { Call, Line } from "./line.js";

const PULSE_MS = 1000;
const GOODBYE_MS = 2000;
/** How long the shards that have checked a registration wait for those that cannot be reached. */
const CHECK_MS = 1000;
const DEFAULT_SLOTS = 4096;
/** The errors that trying again would not cure. */
const FINAL = /^(access|topology)\./;

export interface Hosting extends Shared {
  line: Line;
  /** Aborted to drain. */
  stopper: AbortController;
  graceSeconds: number;
  /** Every shard that can be reached has accepted the registration. */
  registered(): void;
}

/** Serves until the host has drained, or the shards prove to be of another number. Resolves with that number. */
export async function serveShards(host: Hosting, count: number): Promise<number> {
  const crew: Crew = { count, streams: [], cutter: new AbortController() };
  crew.streams = Array.from({ length: count }, (_, shard) => new Stream(host, crew, shard, count));
  const all = crew.streams.map((stream) => stream.keep());
  try {
    await Promise.all(all);
  } finally {
    crew.cutter.abort();
    await Promise.allSettled(all);
  }
  return crew.count;
}

interface Crew {
  count: number;
  streams: Stream[];
  /** Aborted to end them all at once. */
  cutter: AbortController;
  /** Resolves when they may attach. */
  checked?: Promise<void>;
}

class Stream {
  #isFound = false;
  #isChecked = false;
  #wasWelcomed = false;
  #hasComplained = false;
  #place = "";
  /** Why the last stream ended. */
  #cause = "";
  #delays = reconnectDelays();
  #delayMs = 0;

  constructor(
    private readonly host: Hosting,
    private readonly crew: Crew,
    private readonly shard: number,
    private readonly count: number,
  ) {}

  get #isOver(): boolean {
    return this.host.stopper.signal.aborted || this.crew.cutter.signal.aborted;
  }

  async keep(): Promise<void> {
    // A registration that one shard refuses must change none, so all are asked first.
    if (this.count > 1) {
      while (!this.#isOver && !this.#isChecked) await this.#check();
      this.crew.checked ??= this.#othersChecked();
      await this.crew.checked;
    }
    while (!this.#isOver) await this.#attach();
  }

  async #othersChecked(): Promise<void> {
    const until = performance.now() + CHECK_MS;
    const isAwaited = (each: Stream) => !each.#isChecked && (each.#isFound || performance.now() < until);
    while (!this.#isOver && this.crew.streams.some(isAwaited)) await sleep(5);
  }

  async #check(): Promise<void> {
    const call = this.#open(true, (message) => {
      const { error } = fromBinary(AttachResponseSchema, message);
      if (error) throw new TasukiError(error.code, error.message);
      this.#isChecked = true;
      call.cancel();
    });
    await this.#seeOut(call, call.cancel, () => this.#complain("no answer"));
    if (!this.#isChecked) this.#failed();
  }

  /** One stream, to its end. */
  async #attach(): Promise<void> {
    const { host } = this;
    const call = this.#open(false, (message) => {
      const response = attachment.receive(message);
      if (response.welcome) this.#welcomed();
      if (response.drain) host.stopper.abort();
    });
    const attachment = new Attachment(host, call);
    let timer: NodeJS.Timeout | undefined;
    const leave = () => {
      attachment.end();
      timer = setTimeout(call.cancel, GOODBYE_MS);
    };
    const drain = () => {
      if (!attachment.storeId) return call.cancel();
      attachment.drain();
      timer = setTimeout(leave, Math.min(1000 * host.graceSeconds, LONGEST_TIMER_MS));
    };
    try {
      await this.#seeOut(call, drain, () => (attachment.storeId ? attachment.pulse() : this.#complain("no answer")));
    } finally {
      clearTimeout(timer);
      attachment.cancel();
    }
    this.#failed();
  }

  #open(checkOnly: boolean, receive: (message: Uint8Array) => void): Call {
    const { host, shard, count } = this;
    const request = create(AttachRequestSchema, { hello: { ...host.registration.hello, checkOnly } });
    // Each shard fills its slots without regard to the others.
    if (request.hello && count > 1) {
      request.hello.kinds = request.hello.kinds.map((kind) => {
        return { ...kind, slots: Math.max(1, Math.floor((kind.slots ?? DEFAULT_SLOTS) / count)) };
      });
    }
    const placed = (place: string, isFound: boolean) => {
      [this.#place, this.#isFound] = [place, isFound];
    };
    const [hello, delayMs] = [toBinary(AttachRequestSchema, request), this.#delayMs];
    this.#delayMs = 0;
    return host.line.open({ shard, count, hello, delayMs }, { receive, placed });
  }

  /** Rejects only if the host is refused for good. */
  async #seeOut(call: Call, onStop: () => void, onPulse: () => void): Promise<void> {
    const { cutter } = this.crew;
    const forgets = [onAbort(this.host.stopper.signal, onStop), onAbort(cutter.signal, call.cancel)];
    const pulsing = setInterval(onPulse, PULSE_MS);
    try {
      const { count, message } = await call.ended;
      if (count !== this.count) {
        this.crew.count = count;
        cutter.abort();
      }
      this.#cause = message || "the connection ended";
    } catch (error) {
      if (!(error instanceof TasukiError) || FINAL.test(error.code)) throw error;
      this.#cause = `${error.code}: ${error.message}`;
    } finally {
      this.#isFound = false;
      clearInterval(pulsing);
      for (const forget of forgets) forget();
    }
  }

  #welcomed(): void {
    const { log, registration, registered } = this.host;
    log.info(`host ${registration.hello.name} is attached to ${this.#place}`);
    [this.#wasWelcomed, this.#hasComplained, this.#delays] = [true, false, reconnectDelays()];
    if (this.crew.streams.every((each) => each.#wasWelcomed || !each.#isChecked)) registered();
  }

  #failed(): void {
    this.#complain(this.#cause);
    this.#delayMs = this.#delays.next().value;
  }

  #complain(cause: string): void {
    if (this.#hasComplained || this.#isOver || !this.#place) return;
    this.#hasComplained = true;
    this.host.log.warning(`no controller at ${this.#place} (${cause}); trying again until there is`);
  }
}
