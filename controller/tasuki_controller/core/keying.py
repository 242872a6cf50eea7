"""Reads the key out of an input's JSON, and spells it one way for its declared type."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any
from uuid import UUID

import msgspec

from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.schema import KeyType

_SPELLINGS: dict[KeyType, tuple[Any, Callable[[Any], str]]] = {
    KeyType.TEXT: (str | int, str),
    KeyType.INTEGER: (int, str),
    KeyType.BOOLEAN: (bool, lambda key: "true" if key else "false"),
    KeyType.UUID: (UUID, str),
}
# ValueError covers msgspec's errors and text that is not UTF-8.
_UNREADABLE = (ValueError, RecursionError)


class KeyReader:
    def __init__(self, path: tuple[str, ...], key_type: KeyType) -> None:
        shape, self._spell = _SPELLINGS[key_type]
        self._type = shape
        for name in reversed(path):
            shape = msgspec.defstruct("Input", [("field", shape)], rename={"field": name}, gc=False)
        self._decode = msgspec.json.Decoder(shape, strict=False).decode
        self._field = attrgetter(".".join(["field"] * len(path)))
        self._path = ".".join(path)

    def read_all(self, bodies: list[bytes]) -> tuple[list[str], dict[int, TasukiError]]:
        """A key for each body, and by index, why some have none."""
        try:
            keys = list(map(self._spell, map(self._field, map(self._decode, bodies))))
            # A character takes at most four bytes.
            if max(map(len, keys), default=0) <= limits.KEY_BYTES // 4:
                return keys, {}
        except _UNREADABLE:
            pass
        keys, failures = [], {}
        for index, body in enumerate(bodies):
            try:
                keys.append(self._read(body))
            except TasukiError as error:
                keys.append("")
                failures[index] = error
        return keys, failures

    def respell(self, key: str) -> str:
        """A key that someone has typed, as it would be spelt had it come in an input."""
        try:
            return self._spell(msgspec.convert(key, self._type, strict=False))
        except msgspec.ValidationError:
            return key

    def _read(self, body: bytes) -> str:
        try:
            key = self._spell(self._field(self._decode(body)))
        except _UNREADABLE as error:
            raise TasukiError("input.bad_key", f"the input has no usable key in {self._path!r}: {error}") from None
        if (size := len(key.encode())) > limits.KEY_BYTES:
            raise limits.exceeded(f"the key in {self._path!r}", size, limits.KEY_BYTES)
        return key
