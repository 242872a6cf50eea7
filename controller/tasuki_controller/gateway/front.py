"""What the gRPC and HTTP servers ask."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import Any

from google.protobuf.message import Message

from tasuki_controller.core import screening
from tasuki_controller.gateway import bundles, lookup, routes, submits
from tasuki_controller.gateway.owners import Owners, Place, ask_core
from tasuki_controller.shards import Owned
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2, client_pb2, cluster_pb2, peer_pb2

Write = Callable[[admin_pb2.BackupResponse], Awaitable[None]]


class Gateway:
    def __init__(self, owners: Owners, has_database: Callable[[], bool]) -> None:
        self.owners, self._has_database = owners, has_database
        self.submits = submits.Submits(owners)
        # Done once the controller answers no more.
        self.stopped: asyncio.Future[Any] = (
            owners.here(0).shell.stopped if owners.is_alone else asyncio.get_running_loop().create_future()
        )

    async def answer(self, request: Message, shard: int | None = None) -> Any:
        """The response to any unary RPC, by whatever protocol it came. Raises `TasukiError`.

        With `shard`, what a core answers is answered by that one alone, which raises `Lost` unless it is served here.
        """
        owners, kind = self.owners, type(request)
        if verb := submits.VERBS.get(kind):
            return await verb(self.submits, request)
        if own := OWN.get(kind):
            return await own(self, request)
        if shard is not None:
            return await owners.ask_here(shard, request)
        if owners.is_alone or (owners.count == 1 and kind not in routes.REPORTS):
            return await owners.ask(0, request, once=kind in routes.ONCE)
        screening.check(request)
        return await routes.ROUTES[kind](owners, request)

    async def _get_cluster(self, request: cluster_pb2.GetClusterRequest) -> Message:
        described = self.owners.shards.describe()
        described.cut_off = not self._has_database()
        return described

    async def _locate(self, request: cluster_pb2.LocateTaskRequest) -> Message:
        return cluster_pb2.LocateTaskResponse(shard=await lookup.locate(self.owners, request.id))

    async def _gather(self, request: client_pb2.GatherRequest) -> Message:
        return await bundles.gather(self.answer, request)

    async def _deliver(self, request: peer_pb2.DeliverRequest) -> Any:
        return await self.owners.ask_here(request.to, request)

    def stop(self) -> None:
        """Nothing more is written or acknowledged here."""
        for owned in self.owners.shards.owned.values():
            owned.shell.stop()
        if not self.stopped.done():
            self.stopped.set_result(None)

    def unreadiness(self) -> str:
        """Why requests should go to another controller, if they should. One that owns nothing still forwards them."""
        shards = self.owners.shards
        if self.stopped.done() or shards.stopping.is_set():
            return "it is stopping"
        if not self._has_database():
            return "it cannot reach PostgreSQL"
        return "" if self.owners.is_alone or shards.describe().controllers else "it has not yet joined its cluster"

    async def back_up(self, write: Write, shard: int | None) -> None:
        owners = self.owners
        if owners.count > 1:
            raise TasukiError(
                "backup.sharded",
                f"this cluster has {owners.count} shards, and their checkpoints would not be of one moment. "
                "Back up PostgreSQL, which has all the data, with pg_basebackup or pg_dump.",
            )

        async def send(place: Place) -> None:
            if isinstance(place, Owned):
                # An owner that has been replaced lacks what was acknowledged since, and answers no read.
                await ask_core(place.shell, admin_pb2.ListHostsRequest())
                async with aclosing(place.archives.stream(place.shell.world.shard())) as responses:
                    async for response in responses:
                        await write(response)
            else:
                with owners.peers.call(place, 0, admin_pb2.BackupRequest, admin_pb2.BackupRequest()) as call:
                    while response := await call.read():
                        await write(response)

        if shard is None:
            await owners.persist(0, send, once=True)
        else:
            async with owners.visiting(0, owned := owners.here(0)):
                await send(owned)


# The unary RPCs that take no notice of a shard in their metadata, besides those of a session.
OWN: dict[type[Message], Callable[[Gateway, Any], Awaitable[Any]]] = {
    client_pb2.GatherRequest: Gateway._gather,
    cluster_pb2.GetClusterRequest: Gateway._get_cluster,
    cluster_pb2.LocateTaskRequest: Gateway._locate,
    peer_pb2.DeliverRequest: Gateway._deliver,
}
