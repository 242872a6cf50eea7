/** Cuts a large message into parts, which the controller joins. */

import { create, toBinary } from "@bufbuild/protobuf";
import { PART_BYTES } from "../../proto/typescript/limits.js";
import { AttachRequestSchema } from "../../proto/typescript/v1/host_pb.js";

/** What to write, in order and with nothing between. */
export function inParts(whole: Uint8Array): Uint8Array[] {
  if (whole.length <= PART_BYTES) return [whole];
  const length = Math.ceil(whole.length / PART_BYTES);
  return Array.from({ length }, (_, at) => {
    const part = { data: whole.subarray(at * PART_BYTES, (at + 1) * PART_BYTES), last: at === length - 1 };
    return toBinary(AttachRequestSchema, create(AttachRequestSchema, { part }));
  });
}
