"""What a phase is given."""

from collections.abc import AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping
from typing import Any, Generic, Protocol, overload

from typing_extensions import TypeVar

from tasuki import failure, texts, values
from tasuki.task_id import TaskId
from tasuki.tasks.next import Next
from tasuki.tasks.records import Entry, Outcome, Signal, entries_in
from tasuki.tasks.tx import Tx
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

I_co = TypeVar("I_co", default=Any, covariant=True)
C_co = TypeVar("C_co", default=Any, covariant=True)
T = TypeVar("T")

Commit = Next | Callable[[Tx], Next | None] | Callable[[Tx], Awaitable[Next | None]]


class Holder(Protocol):
    """The host's side of a `RunningTask`."""

    order: pb.Reserve
    spec: pb.Kind
    store_id: str
    step: int
    cancelled: bool
    marked: bool
    checkpoint: Any
    memos: dict[str, bytes]
    # The task of the handler that is running.
    running: "RunningTask | None"

    def check_can_await(self, what: str) -> None: ...

    def commit(self, what: object) -> Awaitable[None]: ...

    async def memo(self, name: str, value: bytes) -> bytes: ...

    async def read_entries(self, start: int) -> pb.EntryPage: ...


class RunningTask(Generic[I_co, C_co]):
    """A task's committed record, for one call of one handler."""

    __slots__ = ("_checkpoint", "_holder", "_input", "_outcomes", "_results", "_woken")

    def __init__(self, holder: Holder, input: I_co, outcomes: list[bytes] | None) -> None:
        """`outcomes` is None once a `Next` has cleared what woke the task."""
        self._holder, self._input, self._checkpoint = holder, input, holder.checkpoint
        self._woken, self._outcomes = outcomes is not None, outcomes or []
        self._results: tuple[list[Outcome], dict[str, int]] | None = None

    @property
    def id(self) -> str:
        return self._holder.order.id

    @property
    def conversation_id(self) -> str:
        return self._holder.order.conversation or OWN_CONVERSATION + self.id

    @property
    def kind(self) -> str:
        return self._holder.spec.name

    @property
    def version(self) -> int:
        return self._holder.spec.version

    @property
    def input(self) -> I_co:
        return self._input

    @property
    def owner(self) -> str | None:
        """The id of the task that owns it; None if its conversation does."""
        return self._holder.order.owner or None

    @property
    def background(self) -> bool:
        return self._holder.order.background

    @property
    def abort_requested(self) -> bool:
        """True in the abort handler, and in a phase from when it is cut off by an abort."""
        return self._holder.order.abort or self._holder.marked

    @property
    def cancelled(self) -> bool:
        """True once this handler can commit nothing: it was aborted or timed out, or the host lost its lease."""
        return self._holder.cancelled

    @property
    def checkpoint(self) -> C_co:
        """The latest committed checkpoint of the class that the handler entered with."""
        if self._holder.running is self and type(self._holder.checkpoint) is type(self._checkpoint):
            self._checkpoint = self._holder.checkpoint
        checkpoint: C_co = self._checkpoint
        return checkpoint

    @property
    def memos(self) -> Mapping[str, Any]:
        """As JSON data."""
        return _Memos(self._holder.memos)

    @property
    def attempt(self) -> int:
        """1 for the first attempt at this checkpoint, and one more for each that has failed."""
        return 1 + self._holder.order.failed_attempts * self._woken

    @property
    def idempotency_key(self) -> str:
        """Equal for every attempt at this step, and for nothing else. Each committed `Next` changes it."""
        return self._key(self._holder.step) + "-abort" * self._holder.order.abort

    @property
    def interrupted_key(self) -> str | None:
        """In the abort handler, the idempotency key of the phase that may have been cut off. None if it was parked."""
        order = self._holder.order
        return self._key(order.interrupted_step) if order.HasField("interrupted_step") else None

    def _key(self, step: int) -> str:
        return f"{self._holder.store_id}-k{self._holder.order.number}-{step}"

    @property
    def results(self) -> list[Outcome]:
        """The outcomes that it waited for, in the order of `on`, with results as JSON data.

        After a wait for `any`, or a timeout, these are only the tasks that had ended.
        """
        return self._read_results()[0]

    @overload
    def outcome(self, id: TaskId[T]) -> Outcome[T]: ...

    @overload
    def outcome(self, id: str, type: Any = None) -> Outcome: ...

    def outcome(self, id: str, type: Any = None) -> Outcome:
        """One of `results`, with its result read as `type`; by default, that which the `TaskId` knows."""
        if (index := self._read_results()[1].get(id)) is None:
            raise TasukiError("task.not_found", f"task {id!r:.200} is not among the results. Wait on it first.")
        return failure.decode(Outcome, self._outcomes[index], type or getattr(id, "result_type", Any))

    def _read_results(self) -> tuple[list[Outcome], dict[str, int]]:
        if self._results is None:
            results: list[Outcome] = [failure.decode(Outcome, body, Any) for body in self._outcomes]
            self._results = results, {outcome.id: index for index, outcome in enumerate(results)}
        return self._results

    @property
    def signal(self) -> Signal | None:
        """The signal that woke it."""
        order = self._holder.order
        if self._woken and order.HasField("signal_name"):
            return Signal(order.signal_name, values.decode(order.signal_payload))
        return None

    @property
    def timed_out(self) -> bool:
        return self._woken and self._holder.order.timed_out

    def commit(self, what: Commit) -> Awaitable[None]:
        """Commit a `Next`, or all that a function does with its `Tx` together with the `Next` that it returns."""
        self._check("commit")
        return self._holder.commit(what)

    def memo(self, name: str, value: T, type: Any = None) -> Awaitable[T]:
        """Store a value under a name, unless it has one. Returns the one stored, read as `type`, by default value's."""
        self._check("memo")
        stored = self._holder.memo(texts.checked(name, "a memo's name"), values.encode(value, what="a memo"))
        return _decoded(stored, type or (Any if value is None else value.__class__))

    def entries(self, start: int = 0) -> "Entries":
        """The conversation's entries so far. Await this for a list, or take them with `async for`."""
        self._check("entries")
        if not (isinstance(start, int) and 0 <= start < 2**64):
            raise TasukiError("request.invalid", f"start is {start!r:.100}. Give an offset, which counts from 0.")
        return Entries(self._holder, start)

    def _check(self, what: str) -> None:
        if self._holder.running is not self:
            raise expired()
        self._holder.check_can_await(what)

    def __repr__(self) -> str:
        return f"RunningTask(id={self.id!r}, checkpoint={self.checkpoint!r:.200})"


def expired() -> TasukiError:
    return TasukiError("ctx.expired", "task was used after its handler returned. Finish the work before that.")


async def _decoded(stored: Awaitable[bytes], kind: Any) -> Any:
    return values.decode(await stored, kind)


class _Memos(Mapping[str, Any]):
    def __init__(self, stored: dict[str, bytes]) -> None:
        self._stored = stored

    def __getitem__(self, name: str) -> Any:
        return values.decode(self._stored[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __repr__(self) -> str:
        return repr(dict(self))


class Entries:
    def __init__(self, holder: Holder, start: int) -> None:
        self._holder, self._start = holder, start

    async def __aiter__(self) -> AsyncIterator[Entry]:
        page = await self._holder.read_entries(self._start)
        end = page.end
        while page.kinds:
            for entry in entries_in(page)[: end - page.start]:
                yield entry
            if (start := page.start + len(page.kinds)) >= end:
                return
            page = await self._holder.read_entries(start)

    def __await__(self) -> Generator[Any, None, list[Entry]]:
        return self._all().__await__()

    async def _all(self) -> list[Entry]:
        return [entry async for entry in self]
