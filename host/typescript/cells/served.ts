/** A node as this host serves it. */

import { types } from "node:util";
import type { Assign } from "../../../proto/typescript/v1/host_pb.js";
import { validate } from "../../../sdk/typescript/schemas.js";
import type { Bodies, Body } from "../../../sdk/typescript/state/journal.js";
import type { AnyOptions, Tasklet } from "../../../sdk/typescript/tasklets/tasklet.js";
import { Cache } from "./cache.js";

export class Served {
  readonly cache = new Cache();
  readonly options: AnyOptions;
  /** Absent for a router, and for a tasklet with no state. */
  readonly state: AnyOptions["state"];
  readonly bodies: Bodies;
  readonly isKeyed: boolean;
  readonly schemaVersion: number;
  /** A handler is async, or has returned a promise. Until then, no other code can run during an attempt. */
  mayWait: boolean;

  constructor(
    readonly assign: Assign,
    readonly tasklet: Tasklet,
  ) {
    this.options = tasklet.options;
    this.state = assign.router ? undefined : this.options.state;
    this.bodies = new Map(Object.entries((this.state?.changes ?? {}) as Record<string, Body>));
    this.isKeyed = !assign.router && (tasklet.spec.keyBy.length > 0 || tasklet.spec.cellsFor);
    this.schemaVersion = tasklet.spec.schemaVersion ?? 1;
    this.mayWait = Object.values(this.options).some(types.isAsyncFunction);
  }

  /** What user code is told. The key of an unkeyed tasklet only tells its concurrent runs apart. */
  shownKey(key: string): string {
    return this.isKeyed ? key : "";
  }

  readInput(data: unknown): unknown {
    const { input } = this.options;
    return input ? validate(input, data, "the input", "input.invalid") : data;
  }
}
