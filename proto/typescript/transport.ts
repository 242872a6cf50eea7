/** How a client or a host uses gRPC: one connection, its streams and unary calls, errors and reconnection delays. */

import { isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { ConnectionOptions } from "node:tls";
import {
  create,
  type DescMessage,
  type DescMethod,
  type DescMethodBiDiStreaming,
  type DescMethodUnary,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { unlessAborted } from "./aborts.js";
import { TasukiError } from "./errors.js";
import { mismatch } from "./handshakes.js";
import { MIB, RESPONSE_BYTES } from "./limits.js";
import { SHARD_HEADER } from "./sharding.js";
import type { Endpoint } from "./targets.js";

const SILENCE_MS = 6000;
const CODE_TRAILER = "tasuki-code";
// The controller sends this header as soon as it has let a stream in.
const ADMITTED_HEADER = "tasuki-admitted";
// Longer than gRPC waits between attempts, so it has failed once more by the time that a finding is confirmed.
const CONFIRM_MS = 1250;

const OPTIONS: grpc.ChannelOptions = {
  "grpc.max_send_message_length": RESPONSE_BYTES,
  "grpc.max_receive_message_length": RESPONSE_BYTES,
  "grpc.keepalive_time_ms": SILENCE_MS / 3,
  "grpc.keepalive_timeout_ms": (2 * SILENCE_MS) / 3,
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_http_proxy": 0,
  "grpc.enable_retries": 0,
  "grpc.enable_channelz": 0,
  "grpc.service_config_disable_resolution": 1,
  // The default, 64 KiB, costs a round trip for each part of a batch.
  "grpc-node.flow_control_window": 16 * MIB,
};

const { UNAVAILABLE, CANCELLED, INTERNAL, UNKNOWN, RESOURCE_EXHAUSTED } = grpc.status;
// What a broken connection looks like. The last is how grpc-js reports being cut off for an unanswered ping.
const TRANSIENT = [UNAVAILABLE, CANCELLED, INTERNAL, UNKNOWN, RESOURCE_EXHAUSTED];

/** The connection broke, so trying again may work. Any other failure here is a `TasukiError`, and final. */
export class Disconnected extends Error {
  override name = "Disconnected";
}

export interface Stream<I extends DescMessage> {
  /** Takes a message, or its encoding. Resolves once there is room for the next, or the stream has ended. */
  write(message: MessageInitShape<I> | Uint8Array): Promise<void>;
  /** Says that nothing more will be written. */
  end(): void;
  cancel(): void;
  /** Settles after the last message. Rejects with `Disconnected`, a `TasukiError`, or what `receive` threw. */
  readonly ended: Promise<void>;
}

/** Neither an open stream nor the wait for a connection keeps the process alive. */
export class Channel {
  readonly #target: Endpoint;
  readonly #client: grpc.Client;
  readonly #calls = new Set<{ cancel(): void }>();

  /** `tlsFailed` is told, once that is sure, that TLS is why there is no connection. */
  constructor(
    target: Endpoint,
    private readonly tlsFailed: (fault: string) => void,
  ) {
    this.#target = target;
    const { address, host, tls } = target;
    const credentials = tls ? grpc.credentials.createFromSecureContext(tls) : grpc.credentials.createInsecure();
    this.#client = new grpc.Client(`dns:${address}`, adjusted(credentials, host), OPTIONS);
  }

  get address(): string {
    return this.#target.address;
  }

  get isReady(): boolean {
    return this.#state(false) === grpc.connectivityState.READY;
  }

  /** Waits for a connection. Rejects with what `tlsFailed` throws, or with `Disconnected` on `close`. */
  async connect(): Promise<void> {
    const { READY, SHUTDOWN, TRANSIENT_FAILURE } = grpc.connectivityState;
    let [suspected, reported]: (string | undefined)[] = [];
    const began = performance.now();
    let probeAt = began + CONFIRM_MS / 5;
    for (let state = this.#state(true); state !== READY; state = this.#state(true)) {
      if (state === SHUTDOWN) throw new Disconnected("the channel is closed");
      if (state === TRANSIENT_FAILURE && performance.now() >= probeAt) {
        const found = await mismatch(this.#target);
        if (found && found === suspected && found !== reported) {
          this.tlsFailed(found);
          reported = found;
        }
        [suspected, probeAt] = [found, performance.now() + CONFIRM_MS];
      }
      // `watchConnectivityState` has a timer that would keep the process alive.
      await sleep(Math.min(2 + (performance.now() - began) / 50, 100), undefined, { ref: false });
    }
  }

  #state(connect: boolean): grpc.connectivityState {
    return this.#client.getChannel().getConnectivityState(connect);
  }

  /** One attempt. Call `connect` first. */
  unary<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
    signal?: AbortSignal,
  ): Promise<MessageShape<O>> {
    let call: grpc.ClientUnaryCall | undefined;
    const answered = new Promise<MessageShape<O>>((resolve, reject) => {
      this.#checkOpen();
      const [bytes, metadata] = [serialize(method.input, request), this.#metadata()];
      call = this.#client.makeUnaryRequest(pathOf(method), same, same, bytes, metadata, (error, response) => {
        if (call) this.#calls.delete(call);
        if (response) resolve(fromBinary(method.output, response));
        else reject(this.#failure(error as grpc.StatusObject));
      });
      this.#calls.add(call);
    });
    return unlessAborted(answered, signal).finally(() => signal?.aborted && call?.cancel());
  }

  /** One attempt, which resolves once the controller has let the stream in. Call `connect` first. */
  stream<I extends DescMessage, O extends DescMessage>(
    method: DescMethodBiDiStreaming<I, O>,
    shard: number,
    receive: (message: Uint8Array) => void,
    signal?: AbortSignal,
  ): Promise<Stream<I>> {
    this.#checkOpen();
    const metadata = this.#metadata();
    metadata.set(SHARD_HEADER, String(shard));
    const call = this.#client.makeBidiStreamRequest(pathOf(method), same, same, metadata);
    this.#calls.add(call);
    const writers = new Set<() => void>();
    let isOver = false;
    const ended = new Promise<void>((resolve, reject) => {
      let status: grpc.StatusObject;
      call.on("error", () => {});
      call.on("status", (last) => {
        status = last;
      });
      // The status can overtake the last messages, but comes before this.
      call.on("end", () => (status.code === grpc.status.OK ? resolve() : reject(this.#failure(status))));
      call.on("data", (bytes: Buffer) => {
        try {
          if (!isOver) receive(bytes);
        } catch (error) {
          reject(error);
          cancel();
        }
      });
    });
    const cancel = () => {
      isOver = true;
      call.cancel();
    };
    const release = () => {
      isOver = true;
      this.#calls.delete(call);
      signal?.removeEventListener("abort", cancel);
      for (const resume of writers) resume();
    };
    ended.then(release, release);
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel);
    const write = (message: MessageInitShape<I> | Uint8Array) =>
      new Promise<void>((resolve) => {
        if (isOver || call.writableEnded) return resolve();
        writers.add(resolve);
        call.write(serialize(method.input, message), () => {
          writers.delete(resolve);
          resolve();
        });
      });
    return new Promise((resolve, reject) => {
      call.on("metadata", (headers) => {
        if (headers.get(ADMITTED_HEADER).length) resolve({ write, end: () => call.end(), cancel, ended });
      });
      ended.then(() => reject(new Disconnected("the stream ended before it was let in")), reject);
    });
  }

  /** All that is in flight ends as `Disconnected`. */
  close(): void {
    for (const call of this.#calls) call.cancel();
    this.#client.close();
  }

  #checkOpen(): void {
    if (this.#state(false) === grpc.connectivityState.SHUTDOWN) throw new Disconnected("the channel is closed");
  }

  #metadata(): grpc.Metadata {
    const metadata = new grpc.Metadata();
    const token = this.#target.token();
    if (token) metadata.set("authorization", `Bearer ${token}`);
    return metadata;
  }

  #failure({ code, details, metadata }: grpc.StatusObject): Error {
    const [own] = metadata.get(CODE_TRAILER);
    // A controller waits less long for a shard than its clients may want to.
    if (own && own !== "controller.unavailable") return new TasukiError(String(own), details);
    if (code === RESOURCE_EXHAUSTED && details.includes("larger than max")) {
      return new TasukiError("limit.exceeded", `the request is too large (${details}). Split it.`);
    }
    if (TRANSIENT.includes(code)) return new Disconnected(details);
    const message = `${this.address} answered ${grpc.status[code]}: ${details}. Is it a Tasuki controller?`;
    return new TasukiError("controller.unavailable", message);
  }
}

/** Milliseconds to wait between attempts, with jitter so that peers do not return in step. */
export function* reconnectDelays(): Generator<number, never> {
  for (let ceiling = 50; ; ceiling = Math.min(2 * ceiling, 1000)) yield (ceiling * (1 + Math.random())) / 2;
}

/** For what grpc-js has no option: only credentials see the socket. */
function adjusted(credentials: grpc.ChannelCredentials, host: string): grpc.ChannelCredentials {
  const wrapped: grpc.ChannelCredentials = Object.create(credentials);
  wrapped._createSecureConnector = (...settings) => {
    const connector = credentials._createSecureConnector(...settings);
    const { connectionOptions } = connector as { connectionOptions?: ConnectionOptions };
    // TLS forbids an IP address as the server's name. The certificate is then checked against `host`.
    if (connectionOptions && isIP(host)) delete connectionOptions.servername;
    const connect = connector.connect.bind(connector);
    connector.connect = async (socket) => {
      const connected = await connect(socket);
      // A call cannot be unreferenced by itself.
      connected.socket.unref();
      connected.socket.ref = () => connected.socket;
      return connected;
    };
    return connector;
  };
  return wrapped;
}

function pathOf(method: DescMethod): string {
  return `/${method.parent.typeName}/${method.name}`;
}

function serialize<I extends DescMessage>(schema: I, message: MessageInitShape<I> | Uint8Array): Buffer {
  const bytes = message instanceof Uint8Array ? message : toBinary(schema, create(schema, message));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

function same(bytes: Buffer): Buffer {
  return bytes;
}
