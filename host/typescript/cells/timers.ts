/** How a timer's firing is told from every other, as `Timer.cause` lays down. */

import { createHash } from "node:crypto";
import type { Timer } from "../../../proto/typescript/v1/host_pb.js";

const FROM_FIRING = 1n << 63n;

function digest({ cause, name }: Timer): Buffer {
  return createHash("sha256").update(`${cause}-${name}`).digest();
}

/** The firing's idempotency key, after the store's id and the node. */
export function originOf(timer: Timer): string {
  return `t${digest(timer).toString("hex", 0, 12)}`;
}

/** The cause of the timers that this one's firing sets. */
export function nextCause(timer: Timer): bigint {
  return digest(timer).readBigUInt64BE() | FROM_FIRING;
}

export function isFromFiring(timer: Timer): boolean {
  return timer.cause >= FROM_FIRING;
}
