"""Every request other than sends and calls, written once for both clients. Long listings come a page at a time."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import msgspec

from tasuki import failure, values
from tasuki.client import messages
from tasuki.client.connection import Connection
from tasuki.client.cursors import Cursor, Cursors
from tasuki.client.lookups import Lookups
from tasuki.client.outcomes import RunOutcome, RunState, RunSummary
from tasuki.client.results import CellState, DeadLetter, Record
from tasuki.client.routes import build, run_route
from tasuki.client.task_operations import TaskOperations
from tasuki.client.uploads import existing_id
from tasuki.client.waits import Waits
from tasuki.times import Moment, epoch_ms
from tasuki.values import decode_all
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb

InitValues = Mapping[str, Mapping[Any, object]]

_CLOSE_SECONDS = 5.0
_json = values.decoder(Any)


def _pages(start: int, keys: list[str | None], bodies: Sequence[bytes], kind: Any) -> Iterator[list[Record]]:
    """One page; or, if a value is not of this type, the records before it and then the error."""
    try:
        decoded = decode_all(bodies, kind)
    except TasukiError:
        decoded = []
        for offset, body in enumerate(bodies, start):
            try:
                decoded += decode_all([body], kind)
            except TasukiError as error:
                yield list(map(Record, count(start), keys, decoded))
                raise TasukiError(error.code, f"at offset {offset}, {error.message}") from None
    yield list(map(Record, count(start), keys, decoded))


def key_text(key: object) -> str:
    """As it would be written in an input."""
    return "" if key is None else str(msgspec.to_builtins(key, enc_hook=str))


def creation(name: str, instance: str, init_values: InitValues | None) -> pb.CreateRelayRequest:
    request: pb.CreateRelayRequest = build(pb.CreateRelayRequest, relay=name, instance=instance)
    nodes = {} if init_values is None else init_values
    if not (isinstance(nodes, Mapping) and all(isinstance(states, Mapping) for states in nodes.values())):
        raise TasukiError("request.invalid", "init_values is {node: {key: state}}; an unkeyed node's key is None.")
    for node, states in nodes.items():
        keys = list(map(key_text, states))
        encoded = [values.encode(state, what="a first state") for state in states.values()]
        request.seeds.append(build(pb.Seeds, node=node, keys=keys, states=encoded))
    if (size := request.ByteSize()) > limits.REQUEST_BYTES:
        raise limits.exceeded("all of init_values", size, limits.REQUEST_BYTES)
    return request


class Operations:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.cursors, self._waits = Cursors(connection), Waits(connection)
        self._look_up = (lookups := Lookups(connection)).ask
        self.tasks = TaskOperations(connection, self._waits, lookups)
        self._ask, self._client, self._admin = connection.ask, connection.client, connection.admin

    async def drain(self, relay: str) -> None:
        await self._ask(self._client.Drain, build(pb.DrainRequest, relay=relay))

    async def advance(self, relay: str, to: Moment) -> None:
        await self._ask(self._client.Advance, build(pb.AdvanceRequest, relay=relay, to_ms=epoch_ms(to, "to")))

    async def read(self, cursor: Cursor, start: int | None, follow: bool, kind: Any) -> AsyncGenerator[list[Record]]:
        relay, output, reader = cursor
        request = build(pb.ReadRequest, relay=relay, output=output, start=start, reader=reader)
        await self.cursors.store()
        end = None
        while True:
            page = await self._ask(self._client.Read, request)
            end = page.end if end is None else end
            keys: list[str | None] = list(page.keys)
            for index in page.unkeyed:
                keys[index] = None
            bodies = page.values if follow else page.values[: end - page.start]
            for records in _pages(page.start, keys, bodies, kind):
                yield records
            request.start, request.wait = page.start + len(bodies), follow
            if not follow and request.start >= end:
                await self.cursors.store()
                return

    async def state(self, relay: str, node: str, key: object) -> Any:
        request = build(pb.ReadCellsRequest, relay=relay, node=node, key=key_text(key))
        page = await self._look_up("ReadCells", request)
        return _json(page.states[0]) if page.states else None

    async def cells(self, relay: str, node: str) -> AsyncGenerator[list[CellState]]:
        request = build(pb.ReadCellsRequest, relay=relay, node=node)
        while True:
            page = await self._ask(self._client.ReadCells, request)
            yield list(map(CellState, page.keys[:] if page.keyed else [None], map(_json, page.states[:])))
            if not page.more:
                return
            request.after = page.keys[-1]

    async def dead_letters(self, relay: str, after: int, **paging: object) -> AsyncGenerator[list[DeadLetter]]:
        request = build(pb.ListDeadLettersRequest, relay=relay, after=after, **paging)
        while True:
            page = await self._ask(self._client.ListDeadLetters, request)
            yield list(map(_dead_letter, page.dead_letters))
            if not page.more:
                return
            request.after = page.dead_letters[-1].id

    async def resolve_dead_letters(self, relay: str, ids: Iterable[int] | None, *, drop: bool) -> int:
        request = build(pb.ResolveDeadLettersRequest, relay=relay, ids=ids, all=ids is None, drop=drop)
        total = 0
        while True:
            page = await self._ask(self._client.ResolveDeadLetters, request)
            total += page.count
            if not page.more:
                return total
            request.through = page.through
            request.ids[:] = [id for id in request.ids if id > page.last]
            request.after = page.last

    async def create_relay(self, request: pb.CreateRelayRequest) -> None:
        await self._ask(self._client.CreateRelay, request)

    async def drop_node(self, relay: str, node: str) -> None:
        await self._ask(self._admin.DropNode, build(admin_pb2.DropNodeRequest, relay=relay, node=node))

    async def sources(self, relay: str, prefix: str) -> list[pb.Source]:
        request = build(pb.ListSourcesRequest, relay=relay, prefix=prefix)
        found: list[pb.Source] = []
        while True:
            page = await self._ask(self._client.ListSources, request)
            found += page.sources
            if not page.more:
                return found
            request.after = found[-1].name

    async def describe(self, relay: str) -> admin_pb2.DescribeRelayResponse:
        return await self._ask(self._admin.DescribeRelay, build(admin_pb2.DescribeRelayRequest, relay=relay))

    async def release(self, relay: str, node: str, key: object, skip: bool) -> None:
        request = build(admin_pb2.ReleaseCellRequest, relay=relay, node=node, key=key_text(key), skip=skip)
        await self._ask(self._admin.ReleaseCell, request)

    async def wait_run(self, relay: str, id: str, timeout: float | None, kind: Any) -> RunOutcome:
        answer = await self._waits.wait(run_route(pb.VERB_WAIT_RUN, relay, None, None), id, timeout)
        return failure.decode(RunOutcome, answer, kind)

    async def get_run(self, relay: str, id: str, kind: Any) -> RunState | None:
        found = await self._look_up("GetRun", build(pb.GetRunRequest, relay=relay, id=existing_id(id)))
        return failure.decode(RunState, found.json, kind) if found.json else None

    async def cancel_run(self, relay: str, id: str) -> bool:
        request = build(pb.CancelRunRequest, relay=relay, id=existing_id(id))
        return bool((await self._look_up("CancelRun", request)).cancelled)

    async def resume_run(self, relay: str, id: str, *, skip: bool) -> None:
        request = build(admin_pb2.ResumeRunRequest, relay=relay, id=existing_id(id), skip=skip)
        request.nonce = secrets.token_bytes(8)
        await self._ask(self._admin.ResumeRun, request)

    async def runs(self, relay: str, status: str | None, **paging: object) -> AsyncGenerator[list[RunSummary]]:
        request = build(admin_pb2.ListRunsRequest, relay=relay, status=status, **paging)
        while True:
            page = await self._ask(self._admin.ListRuns, request)
            yield [messages.read(RunSummary, run) for run in page.runs]
            if not page.next:
                return
            request.after = page.next

    async def close(self) -> None:
        with suppress(TasukiError, TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self.cursors.store()
        await self.connection.close()


def _dead_letter(letter: pb.DeadLetter) -> DeadLetter:
    value = messages.json_or_text(letter.input)
    key, error = letter.key if letter.HasField("key") else None, letter.error
    return DeadLetter(
        letter.id, letter.node, key, value, error.code, error.message, letter.attempts, letter.failed_at_ms
    )
