"""Errors as they appear in outcomes, and how the controller's JSON is read."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from tasuki import values
from tasuki_proto.errors import TasukiError

T = TypeVar("T")


class Failure(TasukiError):
    """An error that is part of an outcome. It is a value, which may also be raised."""

    def __init__(
        self, code: str, message: str, node: str | None = None, key: str | None = None, data: Any = None
    ) -> None:
        super().__init__(code, message)
        # Where a saga failed; and what a task gave to `Next.fail` or `Next.aborted`, as JSON data.
        self.node, self.key, self.data = node, key, data

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failure) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.args)


def from_builtin(kind: Any, data: Any) -> object:
    return Failure(**data) if kind is Failure else values.from_builtin(kind, data)


@lru_cache(maxsize=256)
def _decoder(shape: Any, kind: Any) -> Callable[[bytes | str], Any]:
    return msgspec.json.Decoder(shape if kind is Any else shape[kind], strict=False, dec_hook=from_builtin).decode


def decode(shape: Callable[..., T], answer: bytes | str, kind: Any) -> T:
    """Read the controller's JSON, with the user's values in it as `kind`."""
    try:
        decoded: T = _decoder(shape, kind)(answer)
    except (TypeError, ValueError) as error:
        raise TasukiError("value.invalid", f"a value cannot be read as {kind!r}: {error}") from None
    return decoded
