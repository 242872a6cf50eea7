"""What a commit function can do. All of it commits together with the `Next` that it returns, or none does."""

from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from tasuki import texts, values
from tasuki.task_id import TaskId, typed_id
from tasuki.tasks import acts
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

if TYPE_CHECKING:
    from tasuki.tasks.task import Task

T = TypeVar("T")


class Source(Protocol):
    """The host's side of a `Tx`."""

    def new_id(self) -> str: ...

    async def read(self, name: str) -> tuple[bytes, int]:
        """A name's JSON and its version; empty and zero if it is absent."""


class Tx:
    """Values are captured at the call. The function may run again, so it must do nothing outside `tx`."""

    __slots__ = ("_acts", "_bytes", "_entries", "_items", "_open", "_reads", "_source", "_writes")

    def __init__(self, source: Source) -> None:
        self._source, self._open, self._bytes, self._items = source, True, 0, 0
        self._reads: dict[str, tuple[bytes, int]] = {}
        self._writes: dict[str, bytes] = {}
        self._entries: list[pb.NamedValue] = []
        self._acts: list[pb.Act] = []

    def append(self, kind: str, data: object = None) -> None:
        """Add an entry to the conversation."""
        entry = pb.NamedValue(name=texts.checked(kind, "an entry's kind"), value=values.encode(data, what="an entry"))
        self._add(entry.ByteSize())
        self._entries.append(entry)

    @overload
    async def get(self, name: str, type: type[T]) -> T | None: ...

    @overload
    async def get(self, name: str, type: Any = Any) -> Any: ...

    async def get(self, name: str, type: Any = Any) -> Any:
        """A name in the conversation's state, or None if it is absent. If it changes, the function runs again."""
        self._add(len(texts.checked(name, "a name")))
        if name not in self._writes and name not in self._reads:
            self._reads.setdefault(name, await self._source.read(name))
        body = self._writes[name] if name in self._writes else self._reads[name][0]
        return values.decode(body, type) if body else None

    def set(self, name: str, value: object) -> None:
        self._write(name, values.encode(value, what=f"the value of {name!r}"))

    def delete(self, name: str) -> None:
        self._write(name, b"")

    def _write(self, name: str, body: bytes) -> None:
        self._add(len(texts.checked(name, "a name")) + len(body) - len(self._writes.get(name, b"")))
        self._writes[name] = body

    def spawn(
        self,
        kind: "type[Task[Any, Any, T]] | str",
        input: object = None,
        *,
        id: str | None = None,
        owned: bool = True,
        background: bool = False,
    ) -> TaskId[T]:
        """Start a child, or with `owned=False`, a task that the conversation owns. The id can be used at once."""
        if owned and background:
            raise TasukiError("task.bad_spawn", "a child cannot be background. Spawn it with owned=False.")
        id = self._source.new_id() if id is None else id
        act, result_type = acts.start(pb.ACT_KIND_SPAWN if owned else pb.ACT_KIND_START, kind, input, id, background)
        self._act(act)
        return typed_id(id, result_type)

    def abort(self, id: str) -> None:
        self._act(acts.abort(id))

    def signal(self, id: str, name: str, payload: object = None, dedupe_id: str | None = None) -> None:
        self._act(acts.signal(id, name, payload, dedupe_id))

    def send(self, relay: str, value: object) -> None:
        """Give a relay an input."""
        self._act(pb.Act(kind=pb.ACT_KIND_SEND, name=texts.checked(relay, "a relay"), value=values.encode(value)))

    def call(self, relay: str, value: object, output: str | None = "out") -> TaskId[list[Any]]:
        """Give a relay an input. Wait on the id as on a child's; its result is the values that it caused."""
        id, name, wanted = self._source.new_id(), texts.checked(relay, "a relay"), texts.optional(output, "an output")
        self._act(pb.Act(kind=pb.ACT_KIND_CALL, id=id, name=name, value=values.encode(value), output=wanted))
        return typed_id(id, Any)

    def _act(self, act: pb.Act) -> None:
        self._add(act.ByteSize())
        self._acts.append(act)

    def _add(self, size: int) -> None:
        if not self._open:
            raise TasukiError("ctx.expired", "tx was used after its function returned. Finish the work before that.")
        total, items = self._bytes + size + limits.ITEM_BYTES, self._items + 1
        limits.check_attempt("all that this commit holds", total, items)
        self._bytes, self._items = total, items

    def _close(self, *, only_reads: bool = False) -> pb.Effects:
        self._open = False
        reads = {name: version for name, (_, version) in self._reads.items()}
        if only_reads:
            return pb.Effects(reads=reads)
        writes = [pb.NamedValue(name=name, value=body) for name, body in self._writes.items()]
        return pb.Effects(reads=reads, writes=writes, entries=self._entries, acts=self._acts)
