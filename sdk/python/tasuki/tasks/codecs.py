"""A task's input, checkpoint and result as JSON, checked against their types."""

import dataclasses
import types
import typing
from collections.abc import Callable
from typing import Any

import msgspec

from tasuki import values
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

_json = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Codec:
    """Raises `TypeError` for a type that cannot be read from JSON."""

    def __init__(self, kind: Any, what: str) -> None:
        self.type, self._what = kind, what
        self.decode = values.decoder(kind)
        self._check = values.decoder(kind, strict=True)

    def round_trip(self, value: object) -> tuple[bytes, Any]:
        """Its JSON, and the value that a restart would read from that."""
        body = values.encode(value, what=self._what)
        try:
            return body, self._check(body)
        except (TypeError, ValueError) as error:
            raise TasukiError("value.invalid", f"{self._what} does not fit its type: {error}") from None


def members(union: Any) -> list[Any]:
    union = getattr(union, "__value__", union)
    if typing.get_origin(union) in (typing.Union, types.UnionType):
        return [each for member in typing.get_args(union) for each in members(member)]
    return [union]


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and (
        dataclasses.is_dataclass(kind) or issubclass(kind, msgspec.Struct) or values.is_model(kind)
    )


def is_object(record: type) -> bool:
    """Whether its JSON has fields, among which a tag can go."""
    if issubclass(record, msgspec.Struct):
        return not record.__struct_config__.array_like
    return not getattr(record, "__pydantic_root_model__", False)


class Checkpoints:
    """A tagged union. A member is stored as its fields, after `_tag` with the name of its class."""

    def __init__(self, classes: list[type]) -> None:
        self._by_class = {cls: (b'{"_tag":%b' % msgspec.json.encode(cls.__name__), _codec(cls)) for cls in classes}
        self._by_tag: dict[str, Callable[[bytes], Any]] = {c.__name__: e[1].decode for c, e in self._by_class.items()}

    def round_trip(self, checkpoint: object) -> tuple[bytes, Any]:
        if (entry := self._by_class.get(type(checkpoint))) is None:
            advice = (
                f"write {checkpoint.__name__}(...)" if isinstance(checkpoint, type) else "add it to the task's union"
            )
            known = ", ".join(self._by_tag)
            raise TasukiError("value.invalid", f"the checkpoint is {checkpoint!r:.100}, not one of {known}; {advice}.")
        head, codec = entry
        body, stored = codec.round_trip(checkpoint)
        if not body.startswith(b"{"):
            raise TasukiError("value.invalid", f"{type(checkpoint).__name__} must be written as a JSON object.")
        body = head + (b"}" if body == b"{}" else b"," + body[1:])
        limits.check_value("the checkpoint, with its tag,", body)
        return body, stored

    def decode(self, body: bytes) -> Any:
        """Raises `ValueError`."""
        fields = _json(body)
        tag = msgspec.json.decode(fields.pop("_tag", b"null"))
        if not isinstance(tag, str) or tag not in self._by_tag:
            raise ValueError(f"its _tag is {tag!r:.100}, not one of {', '.join(self._by_tag)}")
        return self._by_tag[tag](msgspec.json.encode(fields))


def _codec(cls: type) -> Codec:
    return Codec(cls, f"the checkpoint {cls.__name__}")
