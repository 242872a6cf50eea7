"""Runs `cells_for` and `event_time` as a tasklet of their own, whose values are the keys."""

from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING, Any
from uuid import UUID

from tasuki.times import epoch_ms
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki.context import Ctx


def spell(key: object) -> str | None:
    """A key as it is stored, or None if this is not a key."""
    key = key.value if isinstance(key, Enum) else key
    return str(key) if isinstance(key, str | int | UUID) and not isinstance(key, bool) else None


class Router:
    def __init__(self, cells_for: Callable[[Any], object] | None, event_time: Callable[[Any], object] | None) -> None:
        self._cells_for, self._event_time = cells_for, event_time

    def run(self, input: Any, state: None, ctx: "Ctx") -> None:
        recorder = ctx._recorder
        if self._cells_for:
            found = self._cells_for(input)
            if type(found) is str and found.isascii() and len(found) <= limits.KEY_BYTES:
                recorder.values.append(found.encode())
                recorder.value_bytes += len(found)
            else:
                keys = found if isinstance(found, list | tuple | set | frozenset) else [found]
                encoded = list(map(_encoded, keys))
                recorder.values += encoded
                recorder.value_bytes += sum(map(len, encoded)) + limits.ITEM_BYTES * len(encoded)
                # Now, as nothing would take an event time back.
                if recorder.value_bytes > limits.BATCH_BYTES:
                    recorder.check_size()
        # Last, because nothing takes it back if the attempt fails.
        if self._event_time:
            time = self._event_time(input)
            if type(time) is not int or abs(time) > limits.TIME_MS:
                time = epoch_ms(time, "what event_time returned")
            recorder.event_times.append(time)


def _encoded(key: object) -> bytes:
    text = spell(key)
    try:
        encoded = text.encode() if text is not None else None
    except UnicodeError:
        encoded = None
    if encoded is None:
        message = f"cells_for gave {key!r:.100}. Return a str, int or UUID, or a list of none or more."
        raise TasukiError("input.bad_key", message)
    if len(encoded) > limits.KEY_BYTES:
        raise limits.exceeded("a key from cells_for", len(encoded), limits.KEY_BYTES)
    return encoded
