"""This controller as a member of a cluster: it beats, judges who is alive, and runs a steward for each shard."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

from tasuki_controller import recovery
from tasuki_controller.cluster import assignment, registry
from tasuki_controller.cluster.appends import SharedAppends
from tasuki_controller.cluster.log import SharedLog
from tasuki_controller.cluster.postgres import Link
from tasuki_controller.cluster.postgres_log import PostgresLog
from tasuki_controller.cluster.registry import Charter, Member, ShardRow
from tasuki_controller.cluster.replica import ENTRY_BYTES
from tasuki_controller.cluster.stand_in import StandIn
from tasuki_controller.cluster.steward import Steward
from tasuki_controller.commit import LogError
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.rounds import Rounds
from tasuki_controller.shards import Owned, Shards
from tasuki_proto import transport
from tasuki_proto.durable_files import make_private_directory
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import cluster_pb2

BEAT_SECONDS = 0.25
# Counted in this controller's own looks, so that neither clocks nor its own pauses can make another seem dead.
DEAD_AFTER_LOOKS = 10
# Storing a large batch holds the GIL, at its owner and each standby, so they may not beat. Once a log has grown by a
# full entry between two looks, this takes the place of `DEAD_AFTER_LOOKS` for that many looks.
LENIENT_LOOKS = 60
HANDOVER_SECONDS = 10.0

_BEAT_TIMEOUT_SECONDS = 5
_STATEMENT_TIMEOUT_SECONDS = 30
_BULK_TIMEOUT_SECONDS = 600

log = logging.getLogger("tasuki.controller")


@asynccontextmanager
async def join(data: Path, url: str, shards: int | None, tuning: Tuning) -> AsyncIterator["Cluster"]:
    """Does nothing for any shard until `Cluster.run`."""
    with ExitStack() as stack:
        with recovery.explained(data):
            stack.enter_context(recovery.owning(data))
            if (data / recovery.SHARD).exists():
                message = f"{data} holds a store of its own. Move it in with `tasuki cluster import`, or use another."
                raise TasukiError("cluster.misconfigured", message)
            make_private_directory(data / recovery.REPLICAS)
        try:
            with closing(Link(url, _STATEMENT_TIMEOUT_SECONDS)) as link:
                charter = await registry.found(link, shards)
                if not (await link.fetch("SHOW synchronous_standby_names"))[0][0]:
                    log.warning("PostgreSQL has no synchronous standby, so a failover could lose acknowledged commits")
        except LogError as error:
            raise registry.unavailable(error) from None
        yield stack.enter_context(closing(Cluster(data / recovery.REPLICAS / charter.id, url, charter, tuning)))


class Cluster(Shards):
    def __init__(self, home: Path, url: str, charter: Charter, tuning: Tuning) -> None:
        super().__init__(charter.shards, charter.secret)
        self._home, self._url, self._charter, self.tuning = home, url, charter, tuning
        self._beating = self._link_for_beats()
        self._reading, self._bulk = Link(url, _STATEMENT_TIMEOUT_SECONDS), Link(url, _BULK_TIMEOUT_SECONDS)
        self._shared = SharedAppends(url, _STATEMENT_TIMEOUT_SECONDS)
        self.me = Member(secrets.token_hex(8), "", False, 0)
        self.is_connected = True
        self.rows: list[ShardRow] = []
        self.duties: Sequence[assignment.Duty] = []
        self._members: dict[str, Member] = {}
        # By member, for how many looks it has not beaten.
        self._silences: dict[str, int] = {}
        self._lenient_looks = 0
        self._looked = asyncio.Event()
        self.rounds = Rounds()

    def _link_for_beats(self) -> Link:
        # A beat that is lost only makes a takeover early.
        return Link(self._url, _BEAT_TIMEOUT_SECONDS, setting="synchronous_commit = off")

    def serve(self, index: int, owned: Owned | None) -> None:
        super().serve(index, owned)
        self.rounds.shards = len(self.owned)

    async def run(self, address: str) -> None:
        self.me = self.me._replace(address=address)
        # This process has the port, so whoever had that address before has died.
        with suppress(LogError):
            await registry.remove(self._beating, address=address)
        try:
            with (stand_in := StandIn(self._link_for_beats, self.me.id, BEAT_SECONDS)).watching():
                jobs = self._keep_looking(stand_in), self._keep_shards(), self._hand_over()
                await transport.first_to_end(*map(asyncio.create_task, jobs))
        finally:
            with suppress(LogError, TasukiError):
                await registry.remove(self._beating, id=self.me.id)

    async def _keep_shards(self) -> None:
        while not self.rows:
            await self.next_look()
        stewards = [Steward(self, index, self._home / f"shard-{index}") for index in range(self.count)]
        with recovery.explained(self._home):
            await transport.first_to_end(*(asyncio.create_task(steward.run()) for steward in stewards))

    async def _hand_over(self) -> None:
        """It serves each shard until another has caught up and claimed it."""
        await self.stopping.wait()
        self.me = self.me._replace(leaving=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(HANDOVER_SECONDS):
                # In a rolling restart, its successor may have joined since the last look.
                if self.owned:
                    await self.next_look()
                while self.owned and any(not each.leaving and each.id != self.me.id for each in self._members.values()):
                    await self.next_look()

    async def next_look(self) -> None:
        await self._looked.wait()

    async def _keep_looking(self, stand_in: StandIn) -> None:
        while True:
            stand_in.relieve()
            try:
                await self._look()
                if not self.is_connected:
                    log.info("PostgreSQL is back")
                self.is_connected = True
            except LogError as error:
                if self.is_connected:
                    log.warning("%s; trying again until it answers", error)
                self.is_connected = False
                # They may be waiting on a primary that is gone without a word.
                self.close()
                self._silences.clear()
            looked, self._looked = self._looked, asyncio.Event()
            looked.set()
            await asyncio.sleep(BEAT_SECONDS)

    async def _look(self) -> None:
        members, rows = await registry.beat(self._beating, self._charter, self.me)
        silences = {
            each.id: (self._silences.get(each.id, 0) + 1) * (each == self._members.get(each.id)) for each in members
        }
        is_heavy = any(now.log_bytes - was.log_bytes >= ENTRY_BYTES for now, was in zip(rows, self.rows, strict=False))
        self._lenient_looks = LENIENT_LOOKS if is_heavy else max(self._lenient_looks - 1, 0)
        patience = LENIENT_LOOKS if self._lenient_looks else DEAD_AFTER_LOOKS
        dead = [each for each in members if silences[each.id] >= patience]
        for member in dead:
            log.warning("the controller at %s has gone silent", member.address)
            await registry.remove(self._beating, id=member.id)
        self._members = {each.id: each for each in members if each not in dead}
        self._silences, self.rows = silences, rows
        staying = tuple(id for id, member in self._members.items() if not member.leaving)
        self.duties = assignment.assign(tuple(row.owner for row in rows), staying)

    def describe(self) -> cluster_pb2.GetClusterResponse:
        addresses = {id: member.address for id, member in self._members.items()}
        response = cluster_pb2.GetClusterResponse(id=self._charter.id, address=self.me.address)
        for member in self._members.values():
            response.controllers.add(address=member.address, leaving=member.leaving)
        for index in range(self.count):
            shard = response.shards.add()
            if self.rows:
                row = self.rows[index]
                shard.owner, shard.epoch = addresses.get(row.owner, ""), row.epoch
                shard.standbys.extend(addresses[id] for id in self.duties[index].standbys if id != row.owner)
                shard.log_bytes, shard.snapshot_bytes = row.log_bytes, row.snapshot_bytes
            if index in self.owned:
                shard.owner = self.me.address
        return response

    @contextmanager
    def log_of(self, index: int) -> Iterator[SharedLog]:
        with closing(Link(self._url, _STATEMENT_TIMEOUT_SECONDS)) as own:
            shared = self._shared if self.count > 1 else None
            yield PostgresLog(index, self.me.id, own, self._reading, self._bulk, shared)

    def close(self) -> None:
        for link in self._beating, self._reading, self._bulk, self._shared.link:
            link.close()
