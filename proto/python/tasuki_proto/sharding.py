"""Which shard a name lives on. Clients, hosts and controllers must all agree, in every release."""

from zlib import crc32

from tasuki_proto.conversations import OWN_CONVERSATION

# The metadata that says which shard a stream, or a request from another controller, is for.
SHARD_HEADER = "tasuki-shard"


def shard_of(name: str, shards: int) -> int:
    return crc32(name.encode()) % shards


def shard_of_conversation(id: str, shards: int) -> int:
    """So a task with a conversation of its own is on the shard of its id."""
    return shard_of(id.removeprefix(OWN_CONVERSATION), shards)
