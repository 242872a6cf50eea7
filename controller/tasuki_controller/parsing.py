"""Turns a peer's bytes into a message, in bounded memory.

Two bytes of an empty field can take two hundred once parsed, and protobuf has no limit to set on that. So the fields
of a message that is large enough to have too many are counted first.
"""

from functools import cache

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import DecodeError, Message

from tasuki_controller.core.model import violation
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

_VARINT, _SIZED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def parse(kind: type[Message], data: bytes | bytearray) -> Message | TasukiError:
    """If this raised, gRPC would log a traceback, and give a status that peers retry."""
    try:
        if len(data) > 2 * limits.REQUEST_FIELDS:
            _count(kind.DESCRIPTOR, data, 0, len(data), 0)  # type: ignore[arg-type]
        return kind.FromString(data)  # type: ignore[arg-type]
    except TasukiError as error:
        return error.with_traceback(None)
    except (DecodeError, IndexError, KeyError):
        return violation(f"the message cannot be read as a {kind.DESCRIPTOR.name}")


@cache
def _layout(kind: Descriptor) -> tuple[dict[int, Descriptor], set[int]]:
    """By number: the fields that are messages with lists or messages in them, and those that are lists of numbers."""
    inner = {field.number: each for field in kind.fields if (each := field.message_type)}
    nested = {n: each for n, each in inner.items() if any(f.is_repeated or f.message_type for f in each.fields)}
    sized = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_MESSAGE
    return nested, {field.number for field in kind.fields if field.is_repeated and field.type not in sized}


def _count(kind: Descriptor, data: bytes | bytearray, at: int, end: int, count: int) -> int:
    nested, packed = _layout(kind)
    while at < end and count <= limits.REQUEST_FIELDS:
        tag, at = _varint(data, at)
        count += 1
        if tag & 7 == _SIZED:
            size, at = _varint(data, at)
            if tag >> 3 in nested:
                count = _count(nested[tag >> 3], data, at, at + size, count)
            elif tag >> 3 in packed:
                # Numbers take little room.
                count += size // 8
            at += size
        else:
            at = _varint(data, at)[1] if tag & 7 == _VARINT else at + _FIXED_BYTES[tag & 7]
    if count > limits.REQUEST_FIELDS:
        limits.check_count("fields in the message, so far,", count, limits.REQUEST_FIELDS)
    return count


def _varint(data: bytes | bytearray, at: int) -> tuple[int, int]:
    if (value := data[at]) < 0x80:
        return value, at + 1
    value = 0
    for place in range(10):
        value |= (data[at + place] & 0x7F) << 7 * place
        if data[at + place] < 0x80:
            return value, at + place + 1
    raise DecodeError("a number is too long")
