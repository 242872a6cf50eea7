"""What a commit makes of a task."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, Generic, Literal, Never, overload

from typing_extensions import TypeVar

from tasuki import texts
from tasuki.times import Moment, duration_ms, epoch_ms
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

C_co = TypeVar("C_co", default=Any, covariant=True)
R_co = TypeVar("R_co", default=Any, covariant=True)
T = TypeVar("T")

_POLICIES = {
    "all_settled": pb.NEXT_KIND_WAIT_ALL,
    "fail_fast": pb.NEXT_KIND_WAIT_FAIL_FAST,
    "any": pb.NEXT_KIND_WAIT_ANY,
}
_NAMES = {number: name.removeprefix("NEXT_KIND_").lower() for name, number in pb.NextKind.items()}


class Next(Generic[C_co, R_co]):
    """Return one from a phase, or pass it to `task.commit`. Annotate it as `Next[C, R]` to have it type-checked."""

    __slots__ = ("kind", "park", "value")

    def __init__(self, kind: pb.NextKind.ValueType, value: Any, park: pb.Park | None = None) -> None:
        self.kind, self.value, self.park = kind, value, park

    @staticmethod
    def goto(checkpoint: T) -> "Next[T, Never]":
        """Go on with this checkpoint's phase."""
        return Next(pb.NEXT_KIND_GOTO, checkpoint)

    @staticmethod
    def wait(
        checkpoint: T,
        on: Iterable[str],
        policy: Literal["all_settled", "fail_fast", "any"] = "all_settled",
        timeout: timedelta | float | None = None,
    ) -> "Next[T, Never]":
        """Park until these tasks have ended. The phase then finds their outcomes in `task.results`."""
        if policy not in _POLICIES:
            raise TasukiError("task.bad_wait", f"policy is {policy!r:.100}; it is one of {', '.join(_POLICIES)}.")
        return Next(_POLICIES[policy], checkpoint, _park(on, "a task's id", timeout))

    @staticmethod
    def sleep(checkpoint: T, after: timedelta | None = None, until: Moment | None = None) -> "Next[T, Never]":
        """Park for a time, which counts from the commit, or until one."""
        if (after is None) == (until is None):
            raise TasukiError("task.bad_wait", "sleep takes either after= or until=.")
        if after is None:
            return Next(pb.NEXT_KIND_SLEEP, checkpoint, pb.Park(until_ms=epoch_ms(until, "until", round_up=True)))
        return Next(pb.NEXT_KIND_SLEEP, checkpoint, pb.Park(after_ms=duration_ms(after, "after")))

    @staticmethod
    def receive(
        checkpoint: T, names: str | Iterable[str], timeout: timedelta | float | None = None
    ) -> "Next[T, Never]":
        """Park until a signal with one of these names has come. The phase then has `signal` or `timed_out`."""
        return Next(pb.NEXT_KIND_RECEIVE, checkpoint, _park(names, "a signal's name", timeout))

    @overload
    @staticmethod
    def complete() -> "Next[Never, None]": ...

    @overload
    @staticmethod
    def complete(result: T) -> "Next[Never, T]": ...

    @staticmethod
    def complete(result: object = None) -> "Next":
        return Next(pb.NEXT_KIND_COMPLETE, result)

    @staticmethod
    def fail(error: object) -> "Next[Never, Never]":
        """End as `failed`, with a message, an exception or JSON data. Live children are aborted."""
        return Next(pb.NEXT_KIND_FAIL, error)

    @staticmethod
    def aborted(reason: object = None) -> "Next[Never, Never]":
        return Next(pb.NEXT_KIND_ABORTED, reason)

    def __repr__(self) -> str:
        return f"Next.{_NAMES[self.kind]}({self.value!r:.200})"


def _park(on: str | Iterable[str], what: str, timeout: timedelta | float | None) -> pb.Park:
    """A timeout that is a number is in seconds, as elsewhere in Python."""
    if not isinstance(on, Iterable):
        raise TasukiError("task.bad_wait", f"what to wait on is {on!r:.100}. Give a list of strings.")
    park = pb.Park(on=[texts.checked(each, what) for each in ([on] if isinstance(on, str) else on)])
    if isinstance(timeout, int | float) and abs(timeout) * 1000 <= limits.TIME_MS // 100:
        timeout = timedelta(seconds=timeout)
    if timeout is not None:
        park.after_ms = duration_ms(timeout, "timeout")
    return park
