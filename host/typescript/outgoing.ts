/** The messages that wait to go to the controller. */

import { create, toBinary } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import { BATCH_BYTES } from "../../proto/typescript/limits.js";
import {
  type AttachRequest,
  AttachRequestSchema,
  type Inspected,
  SnapshotChunkSchema,
  StateChunkSchema,
} from "../../proto/typescript/v1/host_pb.js";
import type { Window } from "../../proto/typescript/window.js";
import { Draft } from "./cells/draft.js";
import { inParts } from "./parts.js";

const RESULTS = AttachRequestSchema.field.results.number;

interface Message {
  request: AttachRequest;
  drafts: Draft[];
}

export class Outgoing {
  private messages: Message[] = [];
  /** Those of the last message that may still be added to, by lease. */
  private readonly open = new Map<bigint, Draft>();
  private bytes = 0;

  /** The one to add to. */
  request(addingBytes = 0): AttachRequest {
    return this.message(addingBytes).request;
  }

  draft(lease: bigint, addingBytes: number): Draft {
    const { drafts } = this.message(addingBytes);
    let draft = this.open.get(lease);
    if (!draft) {
      draft = new Draft(lease);
      drafts.push(draft);
      this.open.set(lease, draft);
    }
    return draft;
  }

  /** Later runs get a `Result` of their own, as one cannot name a key twice. */
  closeDrafts(): void {
    this.open.clear();
  }

  addSnapshot(lease: bigint, key: string, snapshot: Uint8Array): void {
    const chunks = chunksOf(snapshot);
    for (const data of chunks) {
      const last = data === chunks.at(-1);
      this.request(data.length).snapshots.push(create(SnapshotChunkSchema, { lease, key, data, last }));
    }
  }

  addInspected(inspected: Inspected): void {
    const { id, states, changes } = inspected;
    if (sizeOf(states) > BATCH_BYTES) {
      for (const [at, state] of states.entries()) {
        for (const data of chunksOf(state))
          this.request(data.length).states.push(create(StateChunkSchema, { id, at, data }));
        states[at] = new Uint8Array();
      }
    }
    this.request(sizeOf(states) + sizeOf(changes)).inspected.push(inspected);
  }

  /** All that is waiting, encoded. */
  take(window: Window): Uint8Array[] {
    const { messages } = this;
    this.messages = [];
    return messages.flatMap(({ request, drafts }) => {
      request.asksHeard = window.send();
      const writer = new BinaryWriter().raw(toBinary(AttachRequestSchema, request));
      for (const draft of drafts) writer.tag(RESULTS, WireType.LengthDelimited).bytes(draft.encode());
      return inParts(writer.finish());
    });
  }

  private message(addingBytes: number): Message {
    let message = this.messages.at(-1);
    if (!message || (this.bytes > 0 && this.bytes + addingBytes > BATCH_BYTES)) {
      message = { request: create(AttachRequestSchema), drafts: [] };
      this.messages.push(message);
      this.closeDrafts();
      this.bytes = 0;
    }
    this.bytes += addingBytes;
    return message;
  }
}

function chunksOf(whole: Uint8Array): Uint8Array[] {
  const length = Math.ceil(whole.length / BATCH_BYTES);
  return Array.from({ length }, (_, at) => whole.subarray(at * BATCH_BYTES, (at + 1) * BATCH_BYTES));
}

function sizeOf(parts: Uint8Array[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}
