/** The thread behind a `Line`. It passes bytes both ways, and runs the watchdog. */

import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { toBinary } from "@bufbuild/protobuf";
import { EmptySchema } from "@bufbuild/protobuf/wkt";
import { TasukiError } from "../../proto/typescript/errors.js";
import {
  Disconnected,
  openChannel,
  resolveTarget,
  type Stream,
  type TargetOptions,
} from "../../proto/typescript/transport.js";
import { HostService } from "../../proto/typescript/v1/host_pb.js";
import { Log, type LogOptions } from "./logs.js";
import { type Suspect, watch } from "./watchdog.js";

export interface Setup {
  options: TargetOptions & LogOptions & { killWhenStuck?: boolean | undefined };
  activity: Int32Array;
  suspects: Suspect[];
}

/** Bytes are a message to send. */
export type Order = Uint8Array | { hello: Uint8Array } | "end" | "cancel";

/** Follows a stream's last message. It has a code if the controller refused the stream. */
export interface Ending {
  code?: string;
  message: string;
}

// Read as a message with no fields, a response keeps its bytes as they came.
const ATTACH = { ...HostService.method.attach, output: EmptySchema };

const port = parentPort as MessagePort;
const { options, activity, suspects } = workerData as Setup;
const log = new Log(options);
const channel = openChannel(resolveTarget(options));
let stream: Stream<typeof ATTACH.input> | undefined;
let aborter = new AbortController();

async function attach(hello: Uint8Array): Promise<Ending> {
  aborter = new AbortController();
  const { signal } = aborter;
  try {
    await channel.ready(signal);
    stream = await channel.stream(
      ATTACH,
      (response) => {
        const bytes = toBinary(EmptySchema, response);
        port.postMessage(bytes, [bytes.buffer]);
      },
      signal,
    );
    void stream.write(hello);
    await stream.ended;
  } catch (error) {
    if (error instanceof TasukiError) return { code: error.code, message: error.message };
    if (!(error instanceof Disconnected || signal.aborted)) throw error;
  } finally {
    stream = undefined;
  }
  return { message: "" };
}

port.on("message", (order: Order) => {
  if (order instanceof Uint8Array) void stream?.write(order);
  else if (order === "end") stream?.end();
  else if (order === "cancel") aborter.abort();
  else void attach(order.hello).then((ending) => port.postMessage(ending));
});

watch(activity, suspects, log, (culprit) => {
  if (!options.killWhenStuck) return;
  log.error(`ending this process, because ${culprit} holds the event loop past its timeout.`);
  // Nothing gentler reaches a loop that does not turn.
  process.kill(process.pid, "SIGKILL");
});
