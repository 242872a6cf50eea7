export { TasukiError } from "../../proto/typescript/errors.js";
export { type App, app } from "./app.js";
export { type CallOptions, Client, type ReadOptions, type RunOptions, type SendOptions } from "./client/client.js";
export type {
  CellState,
  DeadLetter,
  FailedHook,
  InDoubt,
  OutputRecord,
  RunFailure,
  RunOutcome,
  RunState,
  RunStep,
  TaskState,
  Waiting,
} from "./client/results.js";
export type { ClientOptions, ResultOptions, StartTaskOptions } from "./client/tasks.js";
export { NonRetryable, type Retry } from "./options.js";
export {
  type FlowOptions,
  flow,
  type Port,
  type Relay,
  type RelayNode,
  type Remote,
  remote,
  type StepsOptions,
  steps,
} from "./relay.js";
export type { Schema } from "./schemas.js";
export { copyOf } from "./state/copies.js";
export type { Change } from "./state/journal.js";
export type { Frozen, State } from "./state/types.js";
export type { Ctx, TimerFiring } from "./tasklets/context.js";
export { type Key, type Tasklet, type TaskletOptions, tasklet } from "./tasklets/tasklet.js";
export { Next, type ReceiveOptions, type WaitOptions } from "./tasks/next.js";
export {
  type AsJson,
  type Entry,
  Failure,
  type Outcome,
  type OutcomeStatus,
  type Signal,
  type TaskId,
  unwrap,
} from "./tasks/records.js";
export type { Commit, RunningTask, SpawnOptions, Tx } from "./tasks/running.js";
export { type PhaseOptions, type Task, type TaskOptions, task } from "./tasks/task.js";
