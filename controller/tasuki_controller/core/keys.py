"""The key layout: one byte for the table, the owner's id, then whatever orders the table.

Numbers are big-endian, so byte order is numeric order. Ids are never reused.
"""

from struct import Struct

FORMAT_VERSION = 1

_U32 = Struct(">I").pack
_U64 = Struct(">Q").pack

META = b"!"

# Owned by a relay.
RELAY = b"R"
RELAY_COUNTERS = b"N"
DEAD_LETTER = b"D"  # + id
INPUT_ID = b"I"  # + id
SOURCE = b"F"  # + name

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
NODE_TABLES = (NODE_COUNTERS, INBOX_SEGMENT, INBOX_DONE, HEAD, LOG_RECORD, SNAPSHOT_CHUNK, SPILL, SPILL_CHUNK, SETBACK)

# Owned by the shard.
SESSION = b"$"  # + session
REPLY = b"&"  # + session + serial
CALL_PART = b"?"  # + session + ticket + number
EXPIRY = b"~"  # + time + number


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


def of_session(table: bytes, session: bytes, *numbers: int) -> bytes:
    return b"".join((table, session, *map(_U64, numbers)))


def expiry(at_ms: int, number: int) -> bytes:
    return EXPIRY + _U64(at_ms) + _U64(number)


def last_number(key: bytes) -> int:
    return int.from_bytes(key[-8:])


def end_of(prefix: bytes) -> bytes:
    """The first key after all that start with `prefix`."""
    kept = prefix.rstrip(b"\xff")
    return kept[:-1] + bytes([kept[-1] + 1])
