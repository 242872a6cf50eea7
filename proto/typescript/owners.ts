/**
 * Turns a shard's index into a channel to its owner, for clients and hosts alike. A link is handed out only after its
 * controller has answered `GetCluster`, so nothing waits on one that is dead or frozen.
 */

import { create } from "@bufbuild/protobuf";
import { onAbort } from "./aborts.js";
import { TasukiError } from "./errors.js";
import type { Target } from "./targets.js";
import { Channel, Disconnected } from "./transport.js";
import { ClusterService, type GetClusterResponse, GetClusterResponseSchema } from "./v1/cluster_pb.js";

/** Between looks at the map, while someone waits for an owner. */
const PROMPT_MS = 200;
/** And otherwise, to learn that an owner which has fallen silent is one no more. */
const WATCH_MS = 1000;
/** How many controllers take turns to be asked. One alone might be cut off from the others, and never know better. */
const INFORMANTS = 3;

const UNOWNED = { owner: "", epoch: 0n };

export class Link {
  /** What the map calls the controller at the other end. */
  member = "";
  hasAnswered = false;
  isAsked = false;
  /** What is known to be wrong there. */
  fault = "";

  constructor(readonly channel: Channel) {}

  get isUp(): boolean {
    return this.hasAnswered && this.channel.isReady;
  }
}

interface Waiter {
  shard: number | undefined;
  resolve(link: Link): void;
  reject(error: unknown): void;
}

/** Nothing here keeps the process alive. */
export class Owners {
  #cluster = "";
  #shards = [UNOWNED];
  #members = new Set<string>();
  /** The addresses to ask, the next first. */
  #turns: string[];
  readonly #links = new Map<string, Link>();
  #latest: Link | undefined;
  readonly #waiters = new Set<Waiter>();
  #nextLook: { at: number; timer: NodeJS.Timeout } | undefined;

  /** `resized` is called when `count` has changed, before any waiter wakes. The map is watched while `isBusy`. */
  constructor(
    private readonly target: Target,
    private readonly resized: () => void,
    private readonly isBusy: () => boolean = () => true,
  ) {
    this.#turns = [...target.addresses];
  }

  /** One, until a controller says otherwise. */
  get count(): number {
    return this.#shards.length;
  }

  /** The longest that should pass before the next attempt. It has jitter too, or peers would return in step. */
  get longestDelayMs(): number {
    return this.#cluster ? (PROMPT_MS * (1 + Math.random())) / 2 : WATCH_MS;
  }

  get faults(): string[] {
    return [...this.#links.values()].map((link) => link.fault).filter(Boolean);
  }

  /** The link to the shard's owner, or with none to any controller, if it can be used now. */
  ready(shard?: number): Link | undefined {
    if (this.#cluster && shard !== undefined) {
      const link = this.#links.get(this.#owner(shard));
      return link?.isUp ? link : undefined;
    }
    return this.#latest?.isUp ? this.#latest : [...this.#links.values()].find((link) => link.isUp);
  }

  /** Waits until it is `ready`. Rejects if the credentials are refused, or if TLS fails and has never worked. */
  async reach(shard: number | undefined, signal: AbortSignal): Promise<Link> {
    signal.throwIfAborted();
    const link = this.ready(shard);
    if (link) return link;
    this.#greet(shard);
    this.#lookWithin(PROMPT_MS);
    const waiter = { shard } as Waiter;
    const forget = onAbort(signal, () => waiter.reject(signal.reason));
    try {
      return await new Promise((resolve, reject) => this.#waiters.add(Object.assign(waiter, { resolve, reject })));
    } finally {
      this.#waiters.delete(waiter);
      forget();
    }
  }

  /** A request, or the shard's stream, has failed there. */
  lost(link: Link, shard?: number): void {
    link.hasAnswered = false;
    const owner = link.channel.address;
    if (shard === undefined || this.#owner(shard) !== owner) return;
    // Any map is now better than this one, even one from a database that was restored to lower epochs.
    this.#shards[shard] = { owner, epoch: 0n };
    // If it has handed the shard over, it knows to whom, and may be about to exit.
    this.#ask(owner);
  }

  /** Where it is looked for, to follow "at" in a message. */
  place(shard?: number): string {
    if (!this.#cluster || shard === undefined) return this.target.address;
    const owner = this.#owner(shard);
    return owner ? `${owner} for shard ${shard}` : `${this.target.address} for shard ${shard}, which has no owner`;
  }

  /** Call when nothing waits any more. */
  close(): void {
    clearTimeout(this.#nextLook?.timer);
    for (const link of this.#links.values()) link.channel.close();
  }

  #owner(shard: number): string {
    return this.#shards[shard]?.owner ?? "";
  }

  /** Asks those who would do. */
  #greet(shard: number | undefined): void {
    if (!this.#cluster) for (const address of this.target.addresses) this.#ask(address);
    else if (shard !== undefined) this.#ask(this.#owner(shard));
  }

  #lookWithin(ms: number): void {
    const at = performance.now() + ms;
    if (this.#nextLook && this.#nextLook.at <= at) return;
    clearTimeout(this.#nextLook?.timer);
    this.#nextLook = { at, timer: setTimeout(() => this.#look(), ms).unref() };
  }

  #look(): void {
    this.#nextLook = undefined;
    if (this.#cluster && (this.#waiters.size || this.isBusy())) {
      const asked = this.#turns.findIndex((address) => this.#ask(address));
      if (asked >= 0) this.#turns.push(...this.#turns.splice(asked, 1));
    }
    this.#serveWaiters();
    if (this.#waiters.size || this.#cluster) this.#lookWithin(this.#waiters.size ? PROMPT_MS : WATCH_MS);
  }

  #serveWaiters(): void {
    for (const { shard, resolve } of this.#waiters) {
      const link = this.ready(shard);
      if (link) resolve(link);
      else this.#greet(shard);
    }
  }

  /** Does nothing, and returns false, if the last question there is still open. */
  #ask(address: string): boolean {
    const link = this.#links.get(address) ?? this.#open(address);
    if (!link || link.isAsked) return false;
    link.isAsked = true;
    this.#question(link).catch((error) => {
      if (!(error instanceof Disconnected)) for (const { reject } of this.#waiters) reject(error);
    });
    return true;
  }

  #open(address: string): Link | undefined {
    const endpoint = this.target.at(address);
    if (!endpoint) return undefined;
    const link: Link = new Link(new Channel(endpoint, (fault) => this.#tlsFailed(link, fault)));
    this.#links.set(address, link);
    return link;
  }

  async #question(link: Link): Promise<void> {
    let answer = create(GetClusterResponseSchema);
    try {
      await link.channel.connect();
      answer = await link.channel.unary(ClusterService.method.getCluster, {});
    } catch (error) {
      // A proxy may pass on only the service that it is for. If this is no controller, the next request says so.
      if (!(error instanceof TasukiError && error.code === "controller.unavailable")) throw error;
      if (this.#cluster) return;
    } finally {
      link.isAsked = false;
    }
    if (!this.#mayBelieve(link, answer.id)) return;
    [link.hasAnswered, link.member] = [true, answer.address];
    link.fault = answer.cutOff ? `${link.channel.address} cannot reach PostgreSQL.` : "";
    if (!(answer.cutOff && answer.id === this.#cluster)) {
      this.#latest = link;
      this.#learn(answer);
    }
    if (this.#cluster) {
      this.#turns = this.#turns.filter((address) => address !== link.channel.address);
      this.#turns.splice(INFORMANTS - 1, 0, link.channel.address);
      this.#lookWithin(WATCH_MS);
    }
    this.#serveWaiters();
  }

  /** Once these settings have worked, it is the controller's fault. A botched renewal must not end every host. */
  #tlsFailed(link: Link, fault: string): void {
    if (!this.#latest) throw new TasukiError("access.tls_failed", fault);
    link.fault = fault;
    process.emitWarning(`${fault} Trying again meanwhile.`, "TasukiWarning");
  }

  /** Another cluster, or a lone controller, counts only at an address that was given, and if no other is up. */
  #mayBelieve(link: Link, cluster: string): boolean {
    if (cluster && cluster === this.#cluster) return true;
    link.hasAnswered = false;
    return this.target.addresses.includes(link.channel.address) && !this.ready();
  }

  #learn({ id, shards, controllers }: GetClusterResponse): void {
    const [count, told] = [this.count, shards.length ? shards : [UNOWNED]];
    const known = id === this.#cluster ? this.#shards : [];
    this.#cluster = id;
    this.#shards = told.map((news, shard) => {
      const old = known[shard];
      return old && old.epoch > news.epoch ? old : news;
    });
    if (controllers.length && told.every((news, shard) => news === this.#shards[shard])) {
      this.#learnMembers(new Set([...controllers.map(({ address }) => address), ...told.map(({ owner }) => owner)]));
    }
    if (this.count !== count) this.resized();
  }

  /** Closing the channel to one that the others have given up on ends all that waits for it. */
  #learnMembers(members: Set<string>): void {
    members.delete("");
    const isGone = (address: string) => this.#members.has(address) && !members.has(address);
    for (const [address, link] of this.#links) {
      if (link === this.#latest || !(isGone(address) || isGone(link.member))) continue;
      this.#links.delete(address);
      link.channel.close();
    }
    this.#members = members;
    const known = new Set([...this.target.addresses, ...members]);
    this.#turns = [...new Set([...this.#turns.filter((address) => known.has(address)), ...known])];
  }
}
