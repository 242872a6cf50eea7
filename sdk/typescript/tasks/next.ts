/** What a commit makes of a task. */

import { create } from "@bufbuild/protobuf";
import { TasukiError } from "../../../proto/typescript/errors.js";
import { NextKind, type Park, ParkSchema } from "../../../proto/typescript/v1/task_pb.js";
import { checkOptionNames } from "../options.js";
import { checkedText, shown } from "../texts.js";
import { durationMs, epochMs } from "../times.js";

declare const types: unique symbol;

export interface Tagged {
  readonly _tag: string;
}

const BAD_WAIT = "task.bad_wait";
const POLICIES = { allSettled: NextKind.WAIT_ALL, failFast: NextKind.WAIT_FAIL_FAST, any: NextKind.WAIT_ANY };

export interface ReceiveOptions {
  /** Counts from the commit. If it passes first, the phase has `task.timedOut`. */
  timeoutMs?: number;
}

export interface WaitOptions extends ReceiveOptions {
  /** Default: `"allSettled"`. */
  policy?: keyof typeof POLICIES;
}

/** A `Next` infers its value as `as const` does, to keep its literals. This is the type that such a value must fit. */
export type AsConst<T> = T extends string | number | Date | Uint8Array
  ? T
  : IsList<T> extends true
    ? readonly AsConst<T[number & keyof T]>[]
    : T extends object
      ? { readonly [Name in keyof T]: AsConst<T[Name]> }
      : T;

/** An array that is no tuple. Mapping over one is not lazy, so a recursive type such as JSON needs a case for it. */
export type IsList<T> = T extends readonly (infer Item)[] ? (Item[] extends T ? true : false) : false;

/** Return one from a phase or a commit function, or pass it to `task.commit`. */
export class Next<out Checkpoint = never, out Result = never> {
  declare readonly [types]: { checkpoint: Checkpoint; result: Result };

  private constructor(
    readonly kind: NextKind,
    readonly value: unknown,
    readonly park?: Park,
  ) {}

  /** Go on with this checkpoint's phase. */
  static goto<const C extends Tagged>(checkpoint: C): Next<C, never> {
    return new Next(NextKind.GOTO, checkpoint);
  }

  /** Park until these tasks have ended. The phase then finds their outcomes in `task.results`. */
  static wait<const C extends Tagged>(
    checkpoint: C,
    on: string | Iterable<string>,
    options?: WaitOptions,
  ): Next<C, never> {
    checkOptionNames("wait", options, ["policy", "timeoutMs"], BAD_WAIT);
    const policy = options?.policy ?? "allSettled";
    if (!Object.hasOwn(POLICIES, policy)) {
      throw badWait(`policy is ${shown(policy)}; it is one of ${Object.keys(POLICIES).join(", ")}.`);
    }
    return new Next(POLICIES[policy], checkpoint, parkOn(on, "a task's id", options?.timeoutMs));
  }

  /** Park for a time, which counts from the commit, or until a date or an epoch millisecond. */
  static sleep<const C extends Tagged>(
    checkpoint: C,
    when: { afterMs: number; until?: undefined } | { until: Date | number; afterMs?: undefined },
  ): Next<C, never> {
    checkOptionNames("sleep", when, ["afterMs", "until"], BAD_WAIT);
    if ((when?.afterMs === undefined) === (when?.until === undefined)) {
      throw badWait("sleep takes either { afterMs } or { until }.");
    }
    const limit: Park["limit"] =
      when.afterMs === undefined
        ? { case: "untilMs", value: BigInt(epochMs(when.until, "until", Math.ceil)) }
        : { case: "afterMs", value: BigInt(durationMs(when.afterMs, "afterMs")) };
    return new Next(NextKind.SLEEP, checkpoint, create(ParkSchema, { limit }));
  }

  /** Park until a signal with one of these names has come. The phase then has `task.signal` or `task.timedOut`. */
  static receive<const C extends Tagged>(
    checkpoint: C,
    names: string | Iterable<string>,
    options?: ReceiveOptions,
  ): Next<C, never> {
    checkOptionNames("receive", options, ["timeoutMs"], BAD_WAIT);
    return new Next(NextKind.RECEIVE, checkpoint, parkOn(names, "a signal's name", options?.timeoutMs));
  }

  static complete(): Next<never, null>;
  static complete<const R>(result: R): Next<never, R>;
  static complete(result: unknown = null): Next<never, unknown> {
    return new Next(NextKind.COMPLETE, result);
  }

  /** End as `failed`, with a message, an error or JSON data. Live children are aborted. */
  static fail(error: unknown): Next {
    return new Next(NextKind.FAIL, error);
  }

  static aborted(reason?: unknown): Next {
    return new Next(NextKind.ABORTED, reason);
  }
}

function parkOn(on: string | Iterable<string>, what: string, timeoutMs: number | undefined): Park {
  if (typeof on?.[Symbol.iterator] !== "function") {
    throw badWait(`what to wait on is ${shown(on)}. Give an array of strings.`);
  }
  const park = create(ParkSchema);
  park.on = Array.from(typeof on === "string" ? [on] : on, (each) => checkedText(each, what));
  if (timeoutMs !== undefined) park.limit = { case: "afterMs", value: BigInt(durationMs(timeoutMs, "timeoutMs")) };
  return park;
}

function badWait(message: string): TasukiError {
  return new TasukiError(BAD_WAIT, message);
}
