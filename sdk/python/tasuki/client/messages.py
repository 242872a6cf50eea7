"""Reads the controller's messages into the plain types that the clients return, by the names of their fields."""

from collections.abc import Callable
from functools import cache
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
    for name, is_optional, convert in _fields(message.DESCRIPTOR):
        if is_optional and not message.HasField(name):
            found[name] = None
        else:
            found[name] = convert(getattr(message, name)) if convert else getattr(message, name)
    return found


@cache
def _fields(descriptor: Any) -> list[tuple[str, bool, Callable[[Any], Any] | None]]:
    """Asking the descriptor for each row of a long list would take most of its time."""
    return [(field.name, field.has_presence, _converter(field)) for field in descriptor.fields]


def _converter(field: Any) -> Callable[[Any], Any] | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return lambda entries: {key: _value(entries[key]) for key in sorted(entries)}
    if field.is_repeated:
        return lambda items: list(map(_value, items))
    return _value if field.type in (field.TYPE_MESSAGE, field.TYPE_BYTES) else None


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
