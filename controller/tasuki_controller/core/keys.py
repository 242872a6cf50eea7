"""The key layout: one byte for the table, the owner's id, then whatever orders the table.

Numbers are big-endian, so byte order is numeric order. Ids are never reused.
"""

from struct import Struct

FORMAT_VERSION = 1

_U32 = Struct(">I").pack
_U64 = Struct(">Q").pack
_HELD = Struct(">cIQQQQ").pack
_IN_LINE = Struct(">cIQBQ")
# Times may be before the epoch.
_TIME_BIAS = 2**63

META = b"!"

# Owned by a relay.
RELAY = b"R"
RELAY_COUNTERS = b"N"
DEAD_LETTER = b"D"  # + id
INPUT_ID = b"I"  # + id
SOURCE = b"F"  # + name
RUN = b"G"  # + run id
RUN_PART = b"H"  # + sized run id + number
RUN_INDEX = b"J"  # + status + run id
RELAY_TABLES = RELAY, RELAY_COUNTERS, DEAD_LETTER, INPUT_ID, SOURCE, RUN, RUN_PART, RUN_INDEX

# Owned by an output.
OUTPUT_COUNTERS = b"P"
OUTPUT_SEGMENT = b"O"  # + end offset

# Owned by a node.
NODE_COUNTERS = b"n"
INBOX_SEGMENT = b"i"  # + first seq
INBOX_DONE = b"j"  # + number
HEAD = b"c"  # + Cell key
LOG_RECORD = b"l"  # + sized Cell key + number
SNAPSHOT_CHUNK = b"s"  # + sized Cell key + number
SPILL = b"w"  # + Cell key
SPILL_CHUNK = b"m"  # + sized Cell key + number
SETBACK = b"r"  # + Cell key
TIMER_SET = b"t"  # + sized Cell key + page
TIMER_PAYLOAD = b"p"  # + sized Cell key + timer name
WALL_TIMERS = b"u"  # + time + Cell key
EVENT_TIMERS = b"e"  # + time + Cell key
HELD = b"h"  # + root + watermark + emitter + number, of its first input
WATERMARKS = b"k"  # + the last one
PIN = b"g"  # + sized Cell key + run number
NODE_TABLES = (
    *(NODE_COUNTERS, INBOX_SEGMENT, INBOX_DONE, HEAD, LOG_RECORD, SNAPSHOT_CHUNK, SPILL, SPILL_CHUNK, SETBACK),
    *(TIMER_SET, TIMER_PAYLOAD, WALL_TIMERS, EVENT_TIMERS, HELD, WATERMARKS, PIN),
)

# Owned by a kind of task.
KIND = b"K"
KIND_COUNTERS = b"L"
PERMITS = b"M"
LINE = b"Q"  # with the line's id in the kind's place, + rank + share + number

# Found by name. Each has a number, which is never reused, and its parts are kept under that.
TASK = b"T"  # + id
TASK_INDEX = b"U"  # + status + id, for tasks that ended without completing
TASK_PART = b"y"  # + number + a letter from `task_records`
CONVERSATION = b"C"  # + id
CONVERSATION_PART = b"z"  # + number + a letter from `task_records`
SCHEDULE = b"S"  # + name
# Not a table. As the target of a wakeup, it stands for a task with work left over from a turn.
CHORE = b"^"  # + id

# Owned by another shard of the cluster.
CORRESPONDENCE = b"<"
LETTER = b">"  # + number
LETTER_PIECE = b"="  # + the number of the letter that brought it

# Owned by the shard.
RETURNED = b"("  # + id
RETURNED_ACT = b")"  # + id
RETURNED_COUNT = b"#"
SESSION = b"$"  # + session
REPLY = b"&"  # + session + serial
CALL_PART = b"?"  # + session + ticket + number
EXPIRY = b"~"  # + time + number
WAKEUP = b"@"  # + time + the key of what to wake


def owned(table: bytes, owner: int) -> bytes:
    return table + _U32(owner)


def numbered(table: bytes, owner: int, number: int) -> bytes:
    return table + _U32(owner) + _U64(number)


def named(table: bytes, owner: int, name: str) -> bytes:
    return table + _U32(owner) + name.encode()


def name_in(key: bytes) -> str:
    """The name in a key made by `named`."""
    return key[5:].decode()


def of_cell(table: bytes, node: int, cell_key: str, number: int) -> bytes:
    name = cell_key.encode()
    return b"".join((table, _U32(node), _U32(len(name)), name, _U64(number)))


def timer_payload(node: int, cell_key: str, name: str) -> bytes:
    return of_cell(TIMER_PAYLOAD, node, cell_key, 0) + name.encode()


def timed(table: bytes, node: int, time_ms: int, cell_key: str) -> bytes:
    return b"".join((table, _U32(node), _U64(time_ms + _TIME_BIAS), cell_key.encode()))


def time_in(key: bytes) -> tuple[int, str]:
    """The time and the Cell key in a key made by `timed`."""
    return int.from_bytes(key[5:13]) - _TIME_BIAS, key[13:].decode()


def held(node: int, root: int, watermark_ms: int, emitter: int, number: int) -> bytes:
    return _HELD(HELD, node, root, watermark_ms + _TIME_BIAS, emitter, number)


def of_session(table: bytes, session: bytes, *numbers: int) -> bytes:
    return b"".join((table, session, *map(_U64, numbers)))


def expiry(at_ms: int, number: int) -> bytes:
    return EXPIRY + _U64(at_ms) + _U64(number)


def wakeup(at_ms: int, target: bytes) -> bytes:
    return WAKEUP + _U64(at_ms) + target


def wakeup_in(key: bytes) -> tuple[int, bytes]:
    return int.from_bytes(key[1:9]), key[9:]


def parts(table: bytes, number: int) -> bytes:
    return table + _U64(number)


def part(table: bytes, number: int, letter: bytes, ordinal: int | None = None, name: str = "") -> bytes:
    return b"".join((table, _U64(number), letter, b"" if ordinal is None else _U64(ordinal), name.encode()))


def task_index(status: int, id: str = "") -> bytes:
    return TASK_INDEX + bytes([status]) + id.encode()


def in_line(line: int, rank: int, share: int, number: int) -> bytes:
    return _IN_LINE.pack(LINE, line, rank, share, number)


def place_in(key: bytes) -> tuple[int, int, int]:
    """The line, rank and share in a key made by `in_line`."""
    return _IN_LINE.unpack(key)[1:4]


def owner_in(key: bytes) -> int:
    return int.from_bytes(key[1:5])


def last_number(key: bytes) -> int:
    return int.from_bytes(key[-8:])


def end_of(prefix: bytes) -> bytes:
    """The first key after all that start with `prefix`."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])
