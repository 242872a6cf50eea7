/** tsc checks this file: it fails if a public type gains or loses a member. `tests/public` has the exports. */

import type * as tasuki from "tasuki";
import type { Host, HostOptions } from "tasuki/host";
import { expectTypeOf, test } from "vitest";

type Words<Text> = Text extends `${infer First} ${infer Rest}` ? First | Words<Rest> : Text;
type Names<Lines extends string[]> = Words<Lines[number]>;

test("the names for writing tasklets and relays are those that were promised", () => {
  expectTypeOf<keyof tasuki.Ctx>().toEqualTypeOf<
    Names<
      [
        "abortSignal abortTask attempt cancelTimer deleteCell emit idempotencyKey inputs isConsumed isLate key now",
        "runId setEventTimer setTimer signal skip startTask",
      ]
    >
  >();
  expectTypeOf<keyof tasuki.TimerFiring>().toEqualTypeOf<Names<["kind name payload scheduledAt"]>>();
  expectTypeOf<keyof tasuki.TaskletOptions<never, never, never, never, never, never, never, never>>().toEqualTypeOf<
    Names<
      [
        "cellKeys cellsFor compactAfterBytes compensate compensateRetry concurrency eventTime idleTtlSeconds input",
        "keyBy logicalClock mailboxCapacity maxCells maxLatenessSeconds maxTimersPerCell migrateChange migrateState",
        "minReadableSchemaVersion name onFailure onTimer output payload reconcile retry run schemaVersion setup state",
        "teardown timeoutSeconds watermarkIdleSeconds",
      ]
    >
  >();
  expectTypeOf<keyof tasuki.Retry>().toEqualTypeOf<Names<["attempts initialSeconds maxSeconds"]>>();
  expectTypeOf<Exclude<keyof tasuki.Relay, "describe">>().toEqualTypeOf<Names<["add name output"]>>();
  expectTypeOf<keyof tasuki.StepsOptions>().toEqualTypeOf<
    Names<["deadlineSeconds maxBacklogBytes name retentionSeconds version"]>
  >();
  expectTypeOf<keyof tasuki.RelayNode>().toEqualTypeOf<Names<["name port relay"]>>();
});

test("the names for writing tasks are those that were promised", () => {
  expectTypeOf<keyof tasuki.TaskOptions<never, never, never, never, never>>().toEqualTypeOf<
    Names<
      [
        "abort checkpoints initial input maxRunning maxStartsPerSecond migrate name phases result retentionSeconds",
        "setup teardown version",
      ]
    >
  >();
  expectTypeOf<keyof tasuki.PhaseOptions>().toEqualTypeOf<Names<["retry timeoutSeconds"]>>();
  expectTypeOf<keyof tasuki.RunningTask>().toEqualTypeOf<
    Names<
      [
        "abortRequested abortSignal attempt background checkpoint commit conversationId entries id idempotencyKey",
        "input interruptedKey kind memo memos outcome owner results signal timedOut version",
      ]
    >
  >();
  expectTypeOf<keyof tasuki.Tx>().toEqualTypeOf<Names<["abort append call delete get send set signal spawn"]>>();
  expectTypeOf<keyof tasuki.SpawnOptions>().toEqualTypeOf<Names<["background id owned"]>>();
  expectTypeOf<keyof tasuki.WaitOptions>().toEqualTypeOf<Names<["policy timeoutMs"]>>();
  expectTypeOf<Exclude<keyof typeof tasuki.Next, "prototype">>().toEqualTypeOf<
    Names<["aborted complete fail goto receive sleep wait"]>
  >();
});

test("the names for sending and reading are those that were promised", () => {
  expectTypeOf<keyof tasuki.Client & string>().toEqualTypeOf<
    Names<
      [
        "abort abortConversation address advance append call cancelRun cells close conversationState createRelay",
        "deadLetters drain entries execute get getRun read redrive run send sendMany signal start startRun state wait",
        "waitIdle waitRun",
      ]
    >
  >();
  expectTypeOf<keyof tasuki.ClientOptions>().toEqualTypeOf<
    Names<["ca clientCert clientKey connectSeconds controller reconnectSeconds token tokenFile"]>
  >();
  expectTypeOf<keyof tasuki.SendOptions>().toEqualTypeOf<Names<["id signal"]>>();
  expectTypeOf<keyof tasuki.CallOptions<unknown>>().toEqualTypeOf<Names<["id output schema signal timeoutSeconds"]>>();
  expectTypeOf<keyof tasuki.RunOptions>().toEqualTypeOf<Names<["deadlineSeconds id signal"]>>();
  expectTypeOf<keyof tasuki.ReadOptions<unknown>>().toEqualTypeOf<
    Names<["follow output reader schema signal start"]>
  >();
  expectTypeOf<keyof tasuki.StartTaskOptions>().toEqualTypeOf<Names<["background conversation id signal"]>>();
  expectTypeOf<keyof tasuki.ResultOptions<unknown>>().toEqualTypeOf<Names<["kind schema"]>>();
  expectTypeOf<keyof tasuki.OutputRecord>().toEqualTypeOf<Names<["key offset value"]>>();
  expectTypeOf<keyof tasuki.CellState>().toEqualTypeOf<Names<["key state"]>>();
  expectTypeOf<keyof tasuki.DeadLetter>().toEqualTypeOf<Names<["attempts code error failedAtMs id input key node"]>>();
  expectTypeOf<keyof tasuki.RunState>().toEqualTypeOf<
    Names<["deadlineAtMs endedAtMs error history id inDoubt input outputs skipped startedAtMs status stuck waitingOn"]>
  >();
  expectTypeOf<keyof tasuki.RunStep>().toEqualTypeOf<Names<["action atMs key node outputs"]>>();
  expectTypeOf<keyof tasuki.InDoubt>().toEqualTypeOf<
    Names<["error idempotencyKey input key node outputs reconciled"]>
  >();
  expectTypeOf<keyof tasuki.FailedHook>().toEqualTypeOf<Names<["action error key node"]>>();
  expectTypeOf<keyof tasuki.TaskState>().toEqualTypeOf<
    Names<
      [
        "abortRequested background blocked checkpoint conversationId endedAtMs error failedAttempts id input kind",
        "liveChildren outcome owner startedAtMs status version waiting",
      ]
    >
  >();
  expectTypeOf<keyof tasuki.Waiting>().toEqualTypeOf<Names<["names on remaining untilMs"]>>();
  expectTypeOf<keyof tasuki.Entry>().toEqualTypeOf<Names<["atMs data kind offset taskId"]>>();
  expectTypeOf<keyof tasuki.Signal>().toEqualTypeOf<Names<["name payload"]>>();
});

test("the names for running a host are those that were promised", () => {
  expectTypeOf<keyof Host & string>().toEqualTypeOf<Names<["registered run stop"]>>();
  expectTypeOf<keyof HostOptions>().toEqualTypeOf<
    Names<
      [
        "ca cacheMib clientCert clientKey controller graceSeconds killWhenStuck logFormat logLevel maxTasks name",
        "token tokenFile",
      ]
    >
  >();
});
