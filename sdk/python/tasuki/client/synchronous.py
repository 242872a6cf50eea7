"""The client for programs without an event loop."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from tasuki import failure
from tasuki.client import blocking
from tasuki.client.operations import InitValues, creation
from tasuki.client.outcomes import RunOutcome, RunState
from tasuki.client.results import CellState, DeadLetter, Record
from tasuki.client.routes import call_route, checked_name, run_route, send_route
from tasuki.client.sync_admin import SyncAdmin
from tasuki.client.sync_tasks import SyncTasks
from tasuki.client.uploads import Upload, chunks
from tasuki.times import Moment
from tasuki.values import decode_all, encode
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import client_pb2 as pb


class SyncClient(SyncTasks):
    """`Client`'s methods, blocking. One instance may be shared by any number of threads."""

    def send(self, relay: str, value: object, id: str | None = None) -> None:
        """See `Client.send`."""
        self._submit(send_route(relay), encode(value), id)

    def send_many(self, relay: str, values: Iterable[object], ids: Iterable[str | None] | None = None) -> None:
        """See `Client.send_many`. The values are taken on the calling thread."""
        upload = Upload(self._live().connection, checked_name(relay))
        try:
            for chunk in chunks(values, ids):
                blocking.wait(lambda: upload.push(chunk))  # noqa: B023
        except Exception:
            blocking.wait(upload.finish)
            raise
        blocking.wait(upload.finish)

    def call(
        self,
        relay: str,
        value: object,
        output: str | None = "out",
        timeout: float | None = 30,
        id: str | None = None,
        *,
        type: Any = Any,
    ) -> list[Any]:
        """See `Client.call`."""
        return decode_all(self._submit(call_route(relay, output, timeout), encode(value), id), type)

    def run(
        self,
        relay: str,
        value: object,
        id: str | None = None,
        *,
        deadline_seconds: float | None = None,
        timeout: float | None = None,
        type: Any = Any,
    ) -> RunOutcome:
        """See `Client.run`."""
        route = run_route(pb.VERB_RUN, relay, timeout, deadline_seconds)
        [answer] = self._submit(route, encode(value), new_id() if id is None else id)
        return failure.decode(RunOutcome, answer, type)

    def start_run(
        self, relay: str, value: object, id: str | None = None, *, deadline_seconds: float | None = None
    ) -> str:
        """See `Client.start_run`."""
        id = new_id() if id is None else id
        self._submit(run_route(pb.VERB_START_RUN, relay, None, deadline_seconds), encode(value), id)
        return id

    def wait_run(self, relay: str, id: str, *, timeout: float | None = None, type: Any = Any) -> RunOutcome:
        """See `Client.wait_run`."""
        return self._do(lambda operations: operations.wait_run(relay, id, timeout, type))

    def get_run(self, relay: str, id: str, *, type: Any = Any) -> RunState | None:
        """See `Client.get_run`."""
        return self._do(lambda operations: operations.get_run(relay, id, type))

    def cancel_run(self, relay: str, id: str) -> bool:
        """See `Client.cancel_run`."""
        return self._do(lambda operations: operations.cancel_run(relay, id))

    def drain(self, relay: str) -> None:
        """See `Client.drain`."""
        self._do(lambda operations: operations.drain(relay))

    def advance(self, relay: str, to: Moment) -> None:
        """See `Client.advance`."""
        self._do(lambda operations: operations.advance(relay, to))

    def read(
        self,
        relay: str,
        output: str = "out",
        start: int | None = None,
        follow: bool = False,
        reader: str | None = None,
        *,
        type: Any = Any,
    ) -> Iterator[Record]:
        """See `Client.read`."""
        operations, cursor = self._live(), (relay, output, reader or "")
        for record in blocking.items(operations.read(cursor, start, follow, type), self):
            yield record
            if reader:
                operations.cursors.move(cursor, record.offset + 1)

    def state(self, relay: str, node: str, key: object = None) -> Any:
        """See `Client.state`."""
        return self._do(lambda operations: operations.state(relay, node, key))

    def cells(self, relay: str, node: str) -> Iterator[CellState]:
        """See `Client.cells`."""
        return blocking.items(self._live().cells(relay, node), self)

    def dead_letters(self, relay: str) -> Iterator[DeadLetter]:
        """See `Client.dead_letters`."""
        return blocking.items(self._live().dead_letters(relay, 0), self)

    def redrive(self, relay: str, ids: Iterable[int] | None = None) -> int:
        """See `Client.redrive`."""
        chosen = list(ids) if isinstance(ids, Iterable) else ids
        return self._do(lambda operations: operations.resolve_dead_letters(relay, chosen, drop=False))

    def create_relay(self, name: str, instance: str, init_values: InitValues | None = None) -> None:
        """See `Client.create_relay`."""
        request = creation(name, instance, init_values)
        self._do(lambda operations: operations.create_relay(request))

    @property
    def admin(self) -> SyncAdmin:
        return SyncAdmin(self._live)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
