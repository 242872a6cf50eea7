"""Moments and durations as whole milliseconds, and what `on_timer` is given."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

P = TypeVar("P", default=Any)

Moment = int | float | datetime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True, slots=True)
class TimerFiring(Generic[P]):
    """A timer that has come due. Annotate it as `TimerFiring[P]` to have the payload decoded as a `P`."""

    name: str
    kind: Literal["wall", "event"]
    scheduled_at: int
    """Epoch milliseconds."""
    payload: P


def epoch_ms(moment: object, what: str, *, round_up: bool = False) -> int:
    """A datetime without a zone is in UTC."""
    if isinstance(moment, datetime):
        since = (moment if moment.utcoffset() is not None else moment.replace(tzinfo=UTC)) - _EPOCH
        return -(-since // _MILLISECOND) if round_up else since // _MILLISECOND
    if isinstance(moment, int | float) and not isinstance(moment, bool) and abs(moment) <= limits.TIME_MS:
        return math.ceil(moment) if round_up else math.floor(moment)
    raise TasukiError("value.invalid", f"{what} is {moment!r:.100}. Give a datetime, or epoch milliseconds.")


def duration_ms(duration: object, what: str) -> int:
    """Rounded up. A bare number is refused, as it could be seconds or milliseconds."""
    if isinstance(duration, timedelta) and abs(duration) // _MILLISECOND <= limits.TIME_MS:
        return -(-duration // _MILLISECOND)
    raise TasukiError("value.invalid", f"{what} is {duration!r:.100}. Give a timedelta.")
