"""Keeps tasks that a failed attempt left running from changing the state during a later one.

When one branch of a `gather` raises, the others go on. They inherit the attempt's context, which is how they are known.
Only a state on which an attempt has failed pays for the check.
"""

from contextvars import ContextVar

from tasuki_proto.errors import TasukiError


class Streak:
    """The attempts that one worker makes from now until one fails."""

    has_failed = False

    def __init__(self) -> None:
        _streak.set(self)


_streak: ContextVar[Streak | None] = ContextVar("tasuki_streak", default=None)


class CheckedLog:
    def __init__(self, log: list[bytes]) -> None:
        self._log = log

    def append(self, record: bytes, /) -> None:
        if (streak := _streak.get()) and streak.has_failed:
            raise TasukiError(
                "ctx.expired",
                "a change was made by work that a failed attempt had left running. Cancel such work on a failure, "
                "as asyncio.TaskGroup does.",
            )
        self._log.append(record)
