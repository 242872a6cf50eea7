"""Checks JSON text that has come from a peer, without building the value."""

from collections import deque
from itertools import filterfalse

import msgspec

from tasuki_proto import limits, nesting
from tasuki_proto.errors import TasukiError

_skim = msgspec.json.Decoder(msgspec.Raw).decode


def check(thing: str, text: bytes) -> None:
    if len(text) > nesting.SHALLOW_BYTES:
        check_bounds(thing, text)
    check_json(thing, text)


def check_bounds(thing: str, text: bytes) -> None:
    """Enough for an input, since a host fails one that it cannot read."""
    limits.check_value(thing, text)
    if nesting.is_too_deep(text):
        raise nesting.too_deep(thing, text)


def check_json(thing: str, text: bytes) -> None:
    try:
        # Skimming does not look at the encoding of strings.
        _skim(text if text.isascii() else text.decode())
    except (ValueError, RecursionError) as error:
        raise TasukiError("value.invalid", f"{thing} is not JSON: {error if text else 'it is empty'}.") from None


def check_all(thing: str, texts: list[bytes]) -> None:
    """As `check` for each, with no Python call for small ones."""
    check_all_bounds(thing, texts)
    check_all_json(thing, texts)


def check_all_json(thing: str, texts: list[bytes]) -> None:
    try:
        deque(map(_skim, texts), 0)
        deque(map(bytes.decode, filterfalse(bytes.isascii, texts)), 0)
    except (ValueError, RecursionError):
        for text in texts:
            check_json(thing, text)


def check_all_bounds(thing: str, texts: list[bytes]) -> None:
    if (size := max(map(len, texts), default=0)) > limits.VALUE_BYTES:
        raise limits.exceeded(thing, size, limits.VALUE_BYTES)
    if size > nesting.SHALLOW_BYTES and nesting.is_any_too_deep(texts):
        raise nesting.too_deep(thing, next(filter(nesting.is_too_deep, texts)))
