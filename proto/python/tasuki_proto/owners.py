"""Turns a shard's index into a channel to its owner, for clients and hosts alike.

A link is handed out only after its controller has answered `GetCluster`, so nothing waits on one that is dead or
frozen. Everything here runs on one event loop.
"""

import asyncio
import logging
import random
from collections.abc import Callable, Coroutine, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import grpc

from tasuki_proto import handshakes, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.targets import Target
from tasuki_proto.v1 import cluster_pb2 as pb
from tasuki_proto.v1 import cluster_pb2_grpc

# Between looks at the map, while someone waits for an owner.
PROMPT_SECONDS = 0.2
# And otherwise, to learn that an owner which has fallen silent is one no more.
WATCH_SECONDS = 1.0
# How many controllers take turns to be asked. One alone might be cut off from the others, and never know better.
_INFORMANTS = 3

log = logging.getLogger("tasuki.tls")


@dataclass(slots=True, eq=False)
class Link:
    target: Target
    channel: grpc.aio.Channel
    # What the map calls the controller at the other end.
    member: str
    has_answered: bool = False
    question: asyncio.Task[None] | None = None
    # What is known to be wrong there.
    fault: str = ""
    # For its user to keep what it has made of the channel.
    methods: dict[str, Any] = field(default_factory=dict)

    @property
    def is_up(self) -> bool:
        return self.has_answered and self.channel.get_state() == grpc.ChannelConnectivity.READY


class Owners:
    def __init__(
        self,
        target: Target,
        open_channel: Callable[[Target], grpc.aio.Channel],
        resized: Callable[[], None],
        is_busy: Callable[[], bool] = lambda: True,
    ) -> None:
        """`resized` is called when `count` has changed, before any waiter wakes. The map is watched while `is_busy`."""
        self._target, self._open_channel, self._resized, self._is_busy = target, open_channel, resized, is_busy
        self._loop = asyncio.get_running_loop()
        # One until a controller says otherwise.
        self.count = 1
        self._cluster = ""
        self._shards = [pb.ShardStatus()]
        self._members: set[str] = set()
        # The addresses to ask, the next first.
        self._turns = target.addresses
        self._links: dict[str, Link] = {}
        self._latest: Link | None = None
        self._waiters: dict[asyncio.Future[None], int | None] = {}
        self._next_look: tuple[float, asyncio.TimerHandle] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def ready(self, shard: int | None) -> Link | None:
        """The link to the shard's owner, or with `None` to any controller, if it can be used now."""
        if self._cluster and shard is not None:
            link = self._links.get(self._owner(shard))
            return link if link and link.is_up else None
        if self._latest and self._latest.is_up:
            return self._latest
        return next((link for link in self._links.values() if link.is_up), None)

    async def reach(self, shard: int | None) -> Link:
        """Wait until it is `ready`. Raises if the credentials are refused, or if TLS fails and has never worked."""
        while not (link := self.ready(shard)):
            self._greet(shard)
            self._look_within(PROMPT_SECONDS)
            self._waiters[waiter := self._loop.create_future()] = shard
            try:
                await waiter
            finally:
                del self._waiters[waiter]
        return link

    def lost(self, link: Link, shard: int | None = None) -> None:
        """A request, or the shard's stream, has failed there."""
        link.has_answered = False
        if shard is not None and self._owner(shard) == link.target.address:
            # Any map is now better than this one, even one from a database that was restored to lower epochs.
            self._shards[shard].epoch = 0
            # If it has handed the shard over, it knows to whom, and may be about to exit.
            self._ask(link.target.address)

    def delays(self) -> Iterator[float]:
        """Seconds to wait between attempts. A cluster's cap has jitter too, or peers would return in step."""
        for delay in transport.reconnect_delays():
            yield min(delay, random.uniform(PROMPT_SECONDS / 2, PROMPT_SECONDS)) if self._cluster else delay

    def place(self, shard: int | None) -> str:
        """Where it is looked for, to follow "at" in a message."""
        if not self._cluster or shard is None:
            return self._target.address
        if owner := self._owner(shard):
            return f"{owner} for shard {shard}"
        return f"{self._target.address} for shard {shard}, which has no owner"

    def faults(self) -> list[str]:
        return [link.fault for link in self._links.values() if link.fault]

    def _owner(self, shard: int) -> str:
        # A wait may outlast the count that it began under.
        return self._shards[shard].owner if shard < self.count else ""

    def _greet(self, shard: int | None) -> None:
        """Ask those who would do."""
        if not self._cluster:
            for address in self._target.addresses:
                self._ask(address)
        elif shard is not None and (owner := self._owner(shard)):
            self._ask(owner)

    def _look_within(self, seconds: float) -> None:
        at = self._loop.time() + seconds
        if self._next_look is None or at < self._next_look[0]:
            if self._next_look:
                self._next_look[1].cancel()
            self._next_look = at, self._loop.call_later(seconds, self._look)

    def _look(self) -> None:
        self._next_look = None
        is_due = self._cluster and (self._waiters or self._is_busy())
        if is_due and (asked := next(filter(self._ask, self._turns), None)):
            self._turns.remove(asked)
            self._turns.append(asked)
        self._serve_waiters()
        if self._waiters or self._cluster:
            self._look_within(PROMPT_SECONDS if self._waiters else WATCH_SECONDS)

    def _serve_waiters(self) -> None:
        for waiter, shard in self._waiters.items():
            if waiter.done():
                continue
            if self.ready(shard):
                waiter.set_result(None)
            else:
                self._greet(shard)

    def _ask(self, address: str) -> bool:
        """Does nothing, and returns false, if the last question there is still open."""
        if (link := self._links.get(address)) is None:
            target = self._target.at(address)
            link = self._links[address] = Link(target, self._open_channel(target), address)
        if link.question and not link.question.done():
            return False
        link.question = self._spawn(self._question(link))
        return True

    async def _question(self, link: Link) -> None:
        watch = handshakes.watch(link.channel, link.target, partial(self._tls_failed, link))
        try:
            await transport.first_to_end(*map(asyncio.create_task, (self._fetch(link), watch)))
        except TasukiError as error:
            self.fail(error)

    async def _fetch(self, link: Link) -> None:
        stub = cluster_pb2_grpc.ClusterServiceStub(link.channel)
        try:
            answer = await stub.GetCluster(pb.GetClusterRequest(), wait_for_ready=True)
        except grpc.aio.AioRpcError as error:
            if refusal := transport.rpc_error(error):
                raise refusal from None
            if self._cluster or error.code() in transport.BROKEN:
                return
            # A proxy may pass on only the service that it is for. If this is no controller, the next request says so.
            answer = pb.GetClusterResponse()
        if self._may_believe(link, answer.id):
            link.has_answered, link.member = True, answer.address
            link.fault = f"{link.target.address} cannot reach PostgreSQL." if answer.cut_off else ""
            if not (answer.cut_off and answer.id == self._cluster):
                self._latest = link
                self._learn(answer)
            if self._cluster:
                self._turns = [address for address in self._turns if address != link.target.address]
                self._turns.insert(_INFORMANTS - 1, link.target.address)
                self._look_within(WATCH_SECONDS)
            self._serve_waiters()

    def _tls_failed(self, link: Link, fault: str) -> None:
        """Once these settings have worked, it is the controller's fault. A botched renewal must not end every host."""
        if self._latest is None:
            raise TasukiError("access.tls_failed", fault)
        link.fault = fault
        log.warning("%s Trying again meanwhile.", fault)

    def _may_believe(self, link: Link, cluster: str) -> bool:
        """Another cluster, or a lone controller, counts only at an address that was given, and if no other is up."""
        if cluster and cluster == self._cluster:
            return True
        link.has_answered = False
        return link.target.address in self._target.addresses and not self.ready(None)

    def _learn(self, answer: pb.GetClusterResponse) -> None:
        shards = list(answer.shards) or [pb.ShardStatus()]
        if answer.id != self._cluster:
            self._cluster, self._shards = answer.id, shards
        pairs = list(zip(shards, self._shards, strict=True))
        self._shards = [new if new.epoch >= old.epoch else old for new, old in pairs]
        if answer.controllers and all(new.epoch >= old.epoch for new, old in pairs):
            self._learn_members({each.address for each in answer.controllers})
        if self.count != len(shards):
            self.count = len(shards)
            self._resized()

    def _learn_members(self, members: set[str]) -> None:
        """Closing the channel to one that the others have given up on ends all that waits for it."""
        members |= {shard.owner for shard in self._shards if shard.owner}
        gone, self._members = self._members - members, members
        for address, link in list(self._links.items()):
            if (address in gone or link.member in gone) and link is not self._latest:
                self._spawn(self._close(self._links.pop(address)))
        known = members.union(self._target.addresses)
        self._turns = [*(address for address in self._turns if address in known), *known.difference(self._turns)]

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def fail(self, error: TasukiError) -> None:
        """End every wait."""
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_exception(TasukiError(error.code, error.message))

    async def _close(self, link: Link) -> None:
        if link.question:
            link.question.cancel()
        await link.channel.close()

    async def close(self) -> None:
        """Call when nothing waits any more."""
        self._cluster = ""
        if self._next_look:
            self._next_look[1].cancel()
        while self._links:
            await self._close(self._links.popitem()[1])
        await asyncio.gather(*self._tasks, return_exceptions=True)
