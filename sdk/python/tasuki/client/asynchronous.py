"""The client for asyncio programs."""

from collections.abc import AsyncIterator, Iterable
from typing import Any, Self

from tasuki import failure
from tasuki.client.admin import Admin
from tasuki.client.async_tasks import AsyncTasks
from tasuki.client.operations import InitValues, creation
from tasuki.client.outcomes import RunOutcome, RunState
from tasuki.client.results import CellState, DeadLetter, Record
from tasuki.client.routes import call_route, checked_name, run_route, send_route
from tasuki.client.uploads import Upload, chunks
from tasuki.times import Moment
from tasuki.values import decode_all, encode
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import client_pb2 as pb


class Client(AsyncTasks):
    """Sends inputs and reads results. It reconnects and resends by itself, and never duplicates an input."""

    async def send(self, relay: str, value: object, id: str | None = None) -> None:
        """Returns once the input is on disk and its mailbox has room. For 24 hours, repeating an id does nothing."""
        await self._submit(send_route(relay), encode(value), id)

    async def send_many(self, relay: str, values: Iterable[object], ids: Iterable[str | None] | None = None) -> None:
        """Like `send` for each value in turn, but many times faster. Takes an iterable of any length."""
        upload = Upload(self.operations.connection, checked_name(relay))
        try:
            for chunk in chunks(values, ids):
                await upload.push(chunk)
        except Exception:
            await upload.finish()
            raise
        await upload.finish()

    async def call(
        self,
        relay: str,
        value: object,
        output: str | None = "out",
        timeout: float | None = 30,
        id: str | None = None,
        *,
        type: Any = Any,
    ) -> list[Any]:
        """Send an input and return all the values that it causes on `output`. Raises if it becomes a dead letter."""
        return decode_all(await self._submit(call_route(relay, output, timeout), encode(value), id), type)

    async def run(
        self,
        relay: str,
        value: object,
        id: str | None = None,
        *,
        deadline_seconds: float | None = None,
        timeout: float | None = None,
        type: Any = Any,
    ) -> RunOutcome:
        """Run a saga, and wait until it has completed, been undone, or got stuck. Repeating an id joins that run."""
        route = run_route(pb.VERB_RUN, relay, timeout, deadline_seconds)
        [answer] = await self._submit(route, encode(value), new_id() if id is None else id)
        return failure.decode(RunOutcome, answer, type)

    async def start_run(
        self, relay: str, value: object, id: str | None = None, *, deadline_seconds: float | None = None
    ) -> str:
        """Returns the run's id, once it is on disk."""
        id = new_id() if id is None else id
        await self._submit(run_route(pb.VERB_START_RUN, relay, None, deadline_seconds), encode(value), id)
        return id

    async def wait_run(self, relay: str, id: str, *, timeout: float | None = None, type: Any = Any) -> RunOutcome:
        """Wait until a run has completed, been undone, or got stuck."""
        return await self.operations.wait_run(relay, id, timeout, type)

    async def get_run(self, relay: str, id: str, *, type: Any = Any) -> RunState | None:
        """A run as it stands, or None if there is no such run."""
        return await self.operations.get_run(relay, id, type)

    async def cancel_run(self, relay: str, id: str) -> bool:
        """Have a run undone. Returns False if it had completed, which is final."""
        return await self.operations.cancel_run(relay, id)

    async def drain(self, relay: str) -> None:
        """Wait until everything accepted so far has settled, at every node."""
        await self.operations.drain(relay)

    async def advance(self, relay: str, to: Moment) -> None:
        """Raise the watermark to `to`, after the inputs accepted so far. `drain` waits for the timers that fires."""
        await self.operations.advance(relay, to)

    async def read(
        self,
        relay: str,
        output: str = "out",
        start: int | None = None,
        follow: bool = False,
        reader: str | None = None,
        *,
        type: Any = Any,
    ) -> AsyncIterator[Record]:
        """Read an output from `start`, else the reader's cursor, else its oldest record.

        The cursor passes a record when the next is asked for.
        """
        operations, cursor = self.operations, (relay, output, reader or "")
        async for page in operations.read(cursor, start, follow, type):
            for record in page:
                yield record
                if reader:
                    operations.cursors.move(cursor, record.offset + 1)

    async def state(self, relay: str, node: str, key: object = None) -> Any:
        """A Cell's committed state as JSON data, or None if there is no such Cell."""
        return await self.operations.state(relay, node, key)

    async def cells(self, relay: str, node: str) -> AsyncIterator[CellState]:
        """Every Cell of a node, in order of key."""
        async for page in self.operations.cells(relay, node):
            for cell in page:
                yield cell

    async def dead_letters(self, relay: str) -> AsyncIterator[DeadLetter]:
        """The inputs that failed for good, oldest first."""
        async for page in self.operations.dead_letters(relay, 0):
            for letter in page:
                yield letter

    async def redrive(self, relay: str, ids: Iterable[int] | None = None) -> int:
        """Send dead letters, by default all, back to the nodes where they failed. Returns how many."""
        return await self.operations.resolve_dead_letters(relay, ids, drop=False)

    async def create_relay(self, name: str, instance: str, init_values: InitValues | None = None) -> None:
        """Make another instance of a relay, with its own Cells and outputs. Use it wherever a relay is named.

        `init_values` is `{node: {key: data}}`; each Cell's first state is `state_from_json(data)`.
        """
        await self.operations.create_relay(creation(name, instance, init_values))

    @property
    def admin(self) -> Admin:
        return Admin(lambda: self.operations)

    async def close(self) -> None:
        if self._operations and not self._closed:
            operations, self._closed = self.operations, True
            await operations.close()
        self._closed = True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
