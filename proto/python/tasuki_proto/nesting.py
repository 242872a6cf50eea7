"""The limit on how deeply a value nests, judged from its JSON text."""

from itertools import accumulate, repeat

from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

# No text this short can nest too deeply.
SHALLOW_BYTES = 2 * limits.NESTING
# As signed bytes, 1 and -1.
_OPEN, _CLOSE = b"\x01", b"\xff"
_MARKS = bytes.maketrans(b"[{]}", 2 * _OPEN + 2 * _CLOSE), bytes(set(range(256)) - set(b'[]{}"'))


def is_too_deep(json: bytes) -> bool:
    """Exact for valid JSON. Takes time in proportion to its length, whatever its shape."""
    if len(json) <= SHALLOW_BYTES:
        return False
    # `replace` finds them several times faster than `count`.
    most = limits.NESTING + 1
    if len(json) - len(json.replace(b"[", b"", most).replace(b"{", b"", most)) < most:
        return False
    return _depth(json) > limits.NESTING


def _depth(json: bytes) -> int:
    if b"\\" in json:
        json = json.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = json.translate(*_MARKS)
    brackets, levels = b"".join(marks.replace(b'""', b"").split(b'"')[::2]), 0
    # Each pass takes off the innermost level, which is most of a wide, shallow value.
    while brackets and len(outer := brackets.replace(_OPEN + _CLOSE, b"")) < 0.9 * len(brackets):
        brackets, levels = outer, levels + 1
    return levels + max(accumulate(memoryview(brackets).cast("b")), default=0)


def is_any_too_deep(texts: list[bytes]) -> bool:
    """Flat records open nothing after their start, which takes no Python call to see."""
    if all(max(map(bytes.rfind, texts, repeat(mark)), default=0) < limits.NESTING for mark in b"[{"):
        return False
    return any(map(is_too_deep, texts))


def too_deep(thing: str, json: bytes = b"") -> TasukiError:
    """Without its text, the depth is not known: the value may contain itself."""
    depth = f"{_depth(json):,}" if json else f"{limits.NESTING + 1} or more"
    return TasukiError(
        "limit.exceeded", f"{thing} nests {depth} deep; the limit is {limits.NESTING} levels. Flatten it."
    )
