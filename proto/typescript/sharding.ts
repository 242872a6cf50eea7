/** Which shard a name lives on. Clients, hosts and controllers must all agree, in every release. */

import { crc32 } from "node:zlib";

/** The metadata that says which shard a stream is for. */
export const SHARD_HEADER = "tasuki-shard";

export function shardOf(name: string, shards: number): number {
  return crc32(name) % shards;
}

/** So a task with a conversation of its own is on the shard of its id. */
export function shardOfConversation(id: string, shards: number): number {
  return shardOf(id.replace(/^task:/, ""), shards);
}
