"""Reads the controller's messages into the plain types that the clients return, by the names of their fields."""

from typing import Any, TypeVar

import msgspec
from google.protobuf.message import Message

from tasuki import failure

T = TypeVar("T")


def read(kind: type[T], message: Message, **more: object) -> T:
    return msgspec.convert(plain(message) | more, kind, dec_hook=failure.from_builtin)


def plain(message: Message) -> dict[str, Any]:
    """An optional field that is absent is None, and bytes are JSON."""
    found: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            found[field.name] = {key: _value(value[key]) for key in sorted(value)}
        elif field.is_repeated:
            found[field.name] = list(map(_value, value))
        else:
            found[field.name] = None if field.has_presence and not message.HasField(field.name) else _value(value)
    return found


def _value(value: object) -> Any:
    if isinstance(value, Message):
        return plain(value)
    return json_or_text(value) if isinstance(value, bytes) else value


def json_or_text(body: bytes) -> Any:
    """A client may have sent anything."""
    try:
        return msgspec.json.decode(body)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")
