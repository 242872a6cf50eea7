"""The limits that users can meet. Bounds on the controller's own queues are in its `Tuning`."""

from tasuki_proto.errors import TasukiError

KIB = 1024
MIB = 1024 * KIB

VALUE_BYTES = 16 * MIB
SNAPSHOT_BYTES = 256 * MIB
KEY_BYTES = KIB
NESTING = 128
# Either side of the epoch. Every language holds such a number exactly.
TIME_MS = 2**52
ERROR_CHARACTERS = 16 * KIB
MAILBOX_CAPACITY = 1024 * 1024
CONCURRENCY = 4096
SHARDS = 256
# Everything that one attempt records and emits commits together, so it is in the controller's memory at once.
ATTEMPT_BYTES = 512 * MIB
# Its values, changes, timers and acts. One turn settles them all, and the turn must end.
ATTEMPT_ITEMS = 1024 * 1024
# What each value, change, timer or act counts for besides its own size.
ITEM_BYTES = 64
# The answer to one call, the outcome of one run, or the JSON of one Cell's state.
ANSWER_BYTES = 1024 * MIB
# The values of one saga run, which its outcome carries.
RUN_BYTES = 256 * MIB
MEMO_BYTES = 256 * MIB
# The distinct names among the signals that one task has not yet taken.
SIGNAL_NAMES = 1000
READERS = 10_000
# Of a table in a file.
COLUMNS = 100_000
# Of one relay.
NODES = OUTPUTS = 256
EDGES = 1024
# The relays, nodes, tasklets or kinds of task that one host registers.
DEFINITIONS = 4096
# A message to the controller. gRPC has one limit for all peers, and any of them can have that much inflated.
REQUEST_BYTES = 128 * MIB
# A host sends a larger message in parts of this size.
PART_BYTES = 8 * MIB
# Such a message has room for an attempt, a batch, and a task's checkpoints and migrated input.
JOINED_BYTES = ATTEMPT_BYTES + REQUEST_BYTES
REQUEST_FIELDS = 4 * 1024 * 1024
REQUEST_INPUTS = 128 * 1024
GATHERED_REQUESTS = 256
# A message from the controller. This is all that protobuf allows.
RESPONSE_BYTES = 2048 * MIB - 1
# What one session may leave with the controller: operations that wait in memory, and responses that it must keep.
SESSION_WAITS = 1_000_000
SESSION_RESPONSES = 100_000
# Senders start a new message once one has reached this size.
BATCH_BYTES = 2 * MIB


def exceeded(thing: str, size: int, limit: int, unit: str = "bytes") -> TasukiError:
    return TasukiError("limit.exceeded", f"{thing} is {size:,} {unit}; the limit is {limit:,}. Make it smaller.")


def check_count(things: str, count: int, limit: int) -> None:
    if count > limit:
        raise TasukiError("limit.exceeded", f"the number of {things} is {count:,}; the limit is {limit:,}. Have fewer.")


def check_attempt(thing: str, size: int, items: int) -> None:
    if size > ATTEMPT_BYTES:
        raise exceeded(thing, size, ATTEMPT_BYTES)
    if items > ATTEMPT_ITEMS:
        raise exceeded(thing, items, ATTEMPT_ITEMS, "items")


def check_key(thing: str, text: str) -> None:
    # A character takes at most four bytes.
    if len(text) > KEY_BYTES // 4 and (size := len(text.encode())) > KEY_BYTES:
        raise exceeded(thing, size, KEY_BYTES)


def check_value(thing: str, value: bytes) -> None:
    if len(value) > VALUE_BYTES:
        raise exceeded(thing, len(value), VALUE_BYTES)
