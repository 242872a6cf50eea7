export { TasukiError } from "../../proto/typescript/errors.js";
export { NonRetryable, type Retry } from "./options.js";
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
