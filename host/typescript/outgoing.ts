/** The messages that wait to go to the controller. */

import { create, toBinary } from "@bufbuild/protobuf";
import { BATCH_BYTES } from "../../proto/typescript/limits.js";
import { type AttachRequest, AttachRequestSchema, SnapshotChunkSchema } from "../../proto/typescript/v1/host_pb.js";
import { Draft } from "./cells/draft.js";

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
    for (let start = 0; start < snapshot.length; start += BATCH_BYTES) {
      const [data, last] = [snapshot.subarray(start, start + BATCH_BYTES), start + BATCH_BYTES >= snapshot.length];
      this.request(data.length).snapshots.push(create(SnapshotChunkSchema, { lease, key, data, last }));
    }
  }

  /** All that is waiting, encoded. */
  take(): Uint8Array[] {
    const { messages } = this;
    this.messages = [];
    return messages.map(({ request, drafts }) => {
      request.results = drafts.map((draft) => draft.result);
      return toBinary(AttachRequestSchema, request);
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
