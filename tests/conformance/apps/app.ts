/** The conformance app, as docs/conformance.md specifies it. */

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import {
  app,
  type Ctx,
  flow,
  Next,
  NonRetryable,
  type RunningTask,
  remote,
  steps,
  type Task,
  TasukiError,
  type TimerFiring,
  type Tx,
  task,
  tasklet,
} from "tasuki";
import { z } from "zod";

const VERSION = Number(process.env.CONFORMANCE_VERSION);
const retry = { attempts: 3, initialSeconds: 0.01, maxSeconds: 0.02 };
const patient = { ...retry, attempts: 100 };
const POLL_MS = 5;

const Script = z.array(z.tuple([z.string()], z.any()));
type Script = z.infer<typeof Script>;
type Op = Script[number];

function apply<T>(ops: Record<string, (...args: never[]) => T>, [name, ...args]: Op): T {
  return (ops[name] as (...args: unknown[]) => T)(...args);
}

/** Does the ops that every script has, and yields the others. Yields undefined to be resumed a little later. */
function* walk(script: Script, attempt: number, facts: () => unknown): Generator<Op | undefined> {
  for (const op of script) {
    const [name, first, ops] = op;
    if (name === "note") appendFileSync(first, `${JSON.stringify(facts())}\n`);
    else if (name === "until") while (!existsSync(first)) yield;
    else if (name === "unless") yield* walk(existsSync(first) ? [] : ops, attempt, facts);
    else if (name === "on") yield* walk(attempt === first ? ops : [], attempt, facts);
    else if (name === "fail") throw new Error(first);
    else if (name === "reject") throw new NonRetryable(first);
    else yield op;
  }
}

function migrated(text: string): string {
  if (text === "poison") throw new Error("poison");
  return text.toUpperCase();
}

const Input = z.object({
  key: z.string(),
  do: Script,
  undo: Script.default([]),
  keys: z.array(z.string()).optional(),
  time: z.number().default(0),
});
type Input = z.infer<typeof Input>;

const Stored = z.object({ items: z.array(z.string()) });
type Stored = z.infer<typeof Stored>;

interface Items {
  readonly items: readonly string[];
  add(item: string): void;
  pad(copies: number, length: number): void;
}

/** Yields whenever it has to wait. */
function* acting(script: Script, state: Items | undefined, ctx: Ctx, firing?: TimerFiring) {
  const facts = () => ({
    key: ctx.key,
    items: state ? [...state.items] : null,
    now: ctx.now(),
    late: ctx.isLate,
    attempt: ctx.attempt,
    idempotency_key: ctx.idempotencyKey,
    run_id: ctx.runId,
    side: ctx.isConsumed("side"),
    firing: firing ? [firing.name, firing.kind, firing.scheduledAt] : null,
  });
  const ops = {
    add: (item: string) => state?.add(item),
    pad: (copies: number, length: number) => state?.pad(copies, length),
    emit: (value: unknown, port: string) => ctx.emit(value, port),
    tell: () => ctx.emit(facts()),
    delete: () => ctx.deleteCell(),
    skip: () => ctx.skip(),
    after: (name: string, afterMs: number, payload: Script) => ctx.setTimer(name, { afterMs, payload }),
    wall: (name: string, at: number, payload: Script) => ctx.setTimer(name, { at, payload }),
    event: (name: string, at: number, payload: Script) => ctx.setEventTimer(name, { at, payload }),
    cancel: (name: string) => ctx.cancelTimer(name),
    start: (id: string, input: Order, conversation: string | null, background: boolean) =>
      ctx.startTask(job, input, { id, conversation: conversation ?? undefined, background }),
    signal: (id: string, name: string, payload: unknown, dedupeId: string | null) =>
      ctx.signal(id, name, payload, { dedupeId: dedupeId ?? undefined }),
    abort: (id: string) => ctx.abortTask(id),
  };
  for (const op of walk(script, ctx.attempt, facts)) {
    if (op) apply<unknown>(ops, op);
    else yield;
  }
}

/** Synchronous unless the script has to wait, so that the suite meets both sorts of handler. */
function perform(...args: Parameters<typeof acting>): Promise<void> | undefined {
  const rest = acting(...args);
  return rest.next().done ? undefined : sleep(POLL_MS).then(() => finish(rest));
}

async function finish(rest: Iterable<unknown>): Promise<void> {
  for (const _ of rest) await sleep(POLL_MS);
}

const stateless = {
  input: Input,
  run: (input: Input, state: Items | undefined, ctx: Ctx) => perform(input.do, state, ctx),
};

const stateful = {
  ...stateless,
  retry,
  state: {
    initial: (): Stored => ({ items: [] }),
    fromJson: (data: unknown) => Stored.parse(data),
    changes: {
      add(state: Stored, item: string) {
        state.items.push(item);
      },
      pad(state: Stored, copies: number, length: number) {
        state.items.push(...Array<string>(copies).fill("x".repeat(length)));
      },
    },
  },
  onTimer: (firing: TimerFiring, state: Items, ctx: Ctx) => perform(firing.payload as Script, state, ctx, firing),
};

const keyed = { ...stateful, keyBy: "key" as const };

const routing = {
  ...stateful,
  cellsFor(input: Input) {
    if (!input.keys) throw new Error("no keys");
    return input.keys;
  },
};

const script = tasklet({
  ...keyed,
  name: "script",
  schemaVersion: VERSION,
  minReadableSchemaVersion: 1,
  compensateRetry: { ...retry, attempts: 2 },
  maxTimersPerCell: 4,
  compensate(outputs, state, ctx) {
    ctx.emit(outputs);
    const undo = ctx.inputs.flatMap((input) => input.undo);
    return perform(undo, state, ctx);
  },
  reconcile: (input, state, ctx) => perform(input.undo, state, ctx),
  migrateState: (_, data) => ({ items: Stored.parse(data).items.map(migrated) }),
  migrateChange: (_, { name, args }) => ({ name, args: name === "add" ? [migrated(String(args[0]))] : args }),
});

const tasklets = [
  script,
  tasklet({ ...keyed, name: "hasty", timeoutSeconds: 0.2, retry: patient }),
  tasklet({ ...keyed, name: "held", onFailure: "hold" }),
  tasklet({ ...stateful, name: "counted", logicalClock: true, compactAfterBytes: 4096, mailboxCapacity: 2000 }),
  tasklet({ ...routing, name: "routed", maxCells: 1000, idleTtlSeconds: 3600 }),
  tasklet({ ...routing, name: "fixed", cellKeys: ["a", "b"] }),
  tasklet({
    ...keyed,
    name: "timed",
    eventTime: (input) => input.time,
    maxLatenessSeconds: 0.01,
    watermarkIdleSeconds: 3600,
  }),
  tasklet({ ...stateless, name: "pool", concurrency: 4 }),
];

const Step = z.object({ do: Script });
const Checkpoint = Step.extend({ _tag: z.enum(["Plain", "Retried", "Timeout"]) });
type Checkpoint = z.infer<typeof Checkpoint>;
const Order = z.object({ first: Checkpoint, abort: Script, label: z.string() });
type Order = z.infer<typeof Order>;

const POLICIES = { all_settled: "allSettled", fail_fast: "failFast", any: "any" } as const;

async function work(script: Script, task: RunningTask<Order, Checkpoint, Checkpoint, unknown>) {
  const seen: unknown[] = [];
  const facts = () => ({
    id: task.id,
    conversation_id: task.conversationId,
    owner: task.owner ?? null,
    background: task.background,
    version: task.version,
    label: task.input.label,
    attempt: task.attempt,
    idempotency_key: task.idempotencyKey,
    interrupted_key: task.interruptedKey ?? null,
    timed_out: task.timedOut,
    signal: task.signal ? [task.signal.name, task.signal.payload] : null,
    results: task.results.map((each) => [each.id, each.status, each.status === "completed" ? each.result : null]),
    memos: Object.fromEntries(task.memos),
    seen,
  });

  async function* eachOp(ops: Script) {
    for (const op of walk(ops, task.attempt, facts)) {
      if (op) yield op;
      else await sleep(POLL_MS, undefined, { signal: task.abortSignal });
    }
  }

  function nextOf(next: Op, made: string[] = []) {
    const nexts = {
      goto: (to: Checkpoint) => Next.goto(to),
      wait: (to: Checkpoint, on: string[], policy: keyof typeof POLICIES, limit: number | null) =>
        Next.wait(to, [...on, ...made], { policy: POLICIES[policy], timeoutMs: limit ?? undefined }),
      sleep: (to: Checkpoint, afterMs: number) => Next.sleep(to, { afterMs }),
      sleep_until: (to: Checkpoint, until: number) => Next.sleep(to, { until }),
      receive: (to: Checkpoint, names: string[], limit: number | null) =>
        Next.receive(to, names, { timeoutMs: limit ?? undefined }),
      complete: (result: unknown) => Next.complete(result),
      report: () => Next.complete(facts()),
      failed: Next.fail,
      aborted: Next.aborted,
    };
    return apply<Next<Checkpoint, unknown>>(nexts, next);
  }

  async function transact(effects: Script, next: Op | null, tx: Tx) {
    const made: string[] = [];
    const ops = {
      get: async (name: string) => seen.push((await tx.get(name)) ?? null),
      set: (name: string, value: unknown) => tx.set(name, value),
      unset: (name: string) => tx.delete(name),
      append: (kind: string, data: unknown) => tx.append(kind, data),
      pad: (copies: number, length: number) =>
        Array.from({ length: copies }, () => tx.append("pad", "x".repeat(length))),
      spawn: (input: Order) => made.push(tx.spawn(job, input)),
      start: (id: string, input: Order, background: boolean) => tx.spawn(job, input, { id, owned: false, background }),
      signal: (id: string, name: string, payload: unknown, dedupeId: string | null) =>
        tx.signal(id, name, payload, { dedupeId: dedupeId ?? undefined }),
      abort: (id: string) => tx.abort(id),
      send: (relay: string, value: unknown) => tx.send(relay, value),
      call: (relay: string, value: unknown, output: string) => made.push(tx.call(relay, value, { output })),
    };
    for await (const op of eachOp(effects)) await apply<unknown>(ops, op);
    return next ? nextOf(next, made) : undefined;
  }

  const commitOf = (effects: Script, next: Op | null) =>
    effects.length || !next ? (tx: Tx) => transact(effects, next, tx) : nextOf(next);

  for await (const [name, first, second] of eachOp(script)) {
    if (name === "return") return commitOf(first, second);
    if (name === "memo") seen.push(await task.memo(first, second));
    if (name === "entries") {
      const entries = [];
      for await (const each of task.entries(first))
        entries.push([each.offset, each.kind, each.data, each.taskId ?? null]);
      seen.push(entries);
    }
    if (name === "commit") {
      await task.commit(commitOf(first, second)).catch((error: unknown) => {
        if (!(error instanceof TasukiError)) throw error;
        seen.push(error.code);
      });
    }
  }
}

const run = (task: Parameters<typeof work>[1]) => work(task.checkpoint.do, task);

const job: Task<Order> = task({
  name: "job",
  version: VERSION,
  maxRunning: 1000,
  maxStartsPerSecond: 100_000,
  retentionSeconds: 3600,
  input: Order,
  checkpoints: { Plain: Step, Retried: Step, Timeout: Step },
  initial: (input) => input.first,
  phases: { Plain: run, Retried: { run, retry }, Timeout: { run, retry: patient, timeoutSeconds: 0.2 } },
  abort: { run: (task) => work(task.input.abort, task), retry },
  migrate(data, stored, fromVersion) {
    const [input, checkpoint] = [Order.parse(data), Checkpoint.optional().parse(stored)];
    checkpoint?.do.unshift(["memo", "from", fromVersion]);
    return { input: { ...input, label: migrated(input.label) }, checkpoint };
  },
});

const idle = task({
  name: "idle",
  checkpoints: { Waiting: z.object({}) },
  initial: () => ({ _tag: "Waiting" }),
  phases: { Waiting: () => Next.receive({ _tag: "Waiting" }, "never") },
});

const graph = flow({ name: "graph", version: 1, maxBacklogBytes: 2 ** 30 });
const first = graph.add(script, { name: "first" });
const second = graph.add(remote("script"), { name: "second", after: first.port("next") });
graph.output("out", [first, second]);
graph.output("side", first.port("side"), { retentionSeconds: 3600 });

const saga = steps({ name: "saga", deadlineSeconds: 3600, retentionSeconds: 3600 });
saga.output("out", saga.add(script, { name: "second", after: saga.add(script, { name: "first" }) }));

export default app(...tasklets.map((each) => flow(each.name, each)), graph, saga, job, idle);
