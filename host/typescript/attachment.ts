/** The host's side of one stream, without I/O. When the stream ends, it is cancelled and thrown away. */

import { AsyncResource } from "node:async_hooks";
import { fromBinary } from "@bufbuild/protobuf";
import { TasukiError } from "../../proto/typescript/errors.js";
import { BATCH_BYTES } from "../../proto/typescript/limits.js";
import { type AttachResponse, AttachResponseSchema } from "../../proto/typescript/v1/host_pb.js";
import { Window } from "../../proto/typescript/window.js";
import type { Registration } from "../../sdk/typescript/app.js";
import type { Budget } from "./cells/cache.js";
import { Runner } from "./cells/runner.js";
import type { Log } from "./logs.js";
import { Outgoing } from "./outgoing.js";
import { Desk } from "./tasks/desk.js";
import type { Activity } from "./watchdog.js";

/** The writing end of the stream. */
export interface Writer {
  send(message: Uint8Array): void;
  end(): void;
}

/** What a host's attachments have in common. */
export interface Shared {
  registration: Registration;
  budget: Budget;
  activity: Activity;
  log: Log;
}

export class Attachment {
  /** Empty until the controller has accepted the registration. */
  storeId = "";
  private readonly outgoing = new Outgoing();
  private readonly window = new Window();
  private readonly runner: Runner;
  private readonly desk: Desk;
  private readonly activity: Activity;
  private holdsTasks = false;
  private isAwake = false;
  private isDraining = false;
  private isOver = false;

  constructor(
    { registration, budget, activity, log }: Shared,
    private readonly writer: Writer,
  ) {
    this.activity = activity;
    this.runner = new Runner(registration.tasklets, budget, this.outgoing, activity, this.wake);
    this.desk = new Desk(registration.tasks, this.wake, log);
  }

  /** Throws the error with which the controller ends the stream. */
  receive(message: Uint8Array): AttachResponse {
    const response = fromBinary(AttachResponseSchema, message);
    if (response.error) throw new TasukiError(response.error.code, response.error.message);
    if (response.welcome) this.storeId = response.welcome.storeId;
    if (this.isOver) return response;
    this.window.hear(response.heard);
    if (response.reserves.length) this.holdTasks(true);
    this.runner.receive(response, this.storeId);
    this.desk.receive(response, this.storeId);
    this.wake();
    return response;
  }

  /** Says that the event loop is turning. */
  pulse(): void {
    this.outgoing.request();
    this.wake();
  }

  /** Begins nothing more, and ends the stream once what is running has finished. */
  drain(): void {
    this.isDraining = this.outgoing.request().drain = true;
    this.runner.drain();
    this.desk.drain();
    this.wake();
  }

  /** Sends what is done, and ends the stream. The controller moves the rest without blame. */
  end(): void {
    if (this.isOver) return;
    this.flush();
    this.writer.end();
    this.cancel();
  }

  cancel(): void {
    if (this.isOver) return;
    this.isOver = true;
    this.runner.cancel();
    this.desk.cancel();
    this.holdTasks(false);
  }

  private holdTasks(any: boolean): void {
    if (any !== this.holdsTasks) this.activity.holdTasks(any ? 1 : -1);
    this.holdsTasks = any;
  }

  private readonly wake = (): void => {
    if (!this.isAwake) setImmediate(this.turn);
    this.isAwake = true;
  };

  // A handler's span would otherwise pass through `wake` to the handlers that this calls.
  private readonly turn = AsyncResource.bind(() => {
    this.isAwake = false;
    if (this.isOver) return;
    this.runner.work();
    // This runs after the promises of handlers that did not really wait, so they share the message.
    queueMicrotask(() => process.nextTick(this.afterTurn));
  });

  private readonly afterTurn = (): void => {
    if (this.isOver) return;
    if (!this.window.isFull) this.flush();
    this.holdTasks(this.desk.busy);
    if (this.isDraining && !this.runner.busy && !this.desk.busy) this.end();
  };

  private flush(): void {
    const ops = this.desk.take();
    // They may fill a message by themselves.
    if (ops.length) this.outgoing.request(BATCH_BYTES).taskOps = ops;
    for (const message of this.outgoing.take(this.window)) this.writer.send(message);
  }
}
