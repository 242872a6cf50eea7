"""A running host: sets tasklets up, keeps a stream to each shard, and drains when asked to stop."""

import asyncio
import copy
import logging
import math
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import grpc

from tasuki import App
from tasuki.definition import HOOKS, Definition, with_routers
from tasuki.state import guard_heapq
from tasuki_host import crossing, hooks, streams, watchdog
from tasuki_host.attachment import PULSE_SECONDS, Attachment, Workers
from tasuki_host.cache import Budget
from tasuki_host.coroutines import Coroutines
from tasuki_host.streams import Stream
from tasuki_host.tape import Tape
from tasuki_host.tasks.desk import Desk
from tasuki_host.tasks.scheduler import LoopScheduler, StreamScheduler
from tasuki_host.tasks.served import ServedKind
from tasuki_host.threads import Threads
from tasuki_proto import limits, targets, topology, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.owners import Owners
from tasuki_proto.v1 import host_pb2 as pb

TICK_SECONDS = 0.004
_GOODBYE_SECONDS = 2.0
# How long the shards that have checked a registration wait for those that cannot be reached.
_CHECK_SECONDS = 1.0
_DEFAULT_TIMEOUT_SECONDS = 300
# How long past its timeout a handler may hold the loop. By then the controller has counted the attempt.
_STUCK_SECONDS = 5

log = logging.getLogger("tasuki.host")


@dataclass(frozen=True, slots=True)
class HostOptions:
    name: str = ""
    # How long running inputs may take to finish after `stop`.
    grace_seconds: float = 10
    # The most threads that one `def` tasklet may use.
    threads: int = 512
    # Attempts that timed out and never returned, past which the host gives up.
    max_hung: int = 64
    # The memory for Cells' states, past which the coldest are unloaded.
    cache_mib: int = 512
    # The most tasks of one kind that run here at once. A kind with `def` phases is also held to `threads`.
    max_tasks: int = 4096


class Host:
    def __init__(
        self,
        app: App,
        address: str | None = None,
        options: HostOptions | None = None,
        on_stuck: Callable[[], None] = lambda: None,
        **credentials: Unpack[targets.Credentials],
    ) -> None:
        """`on_stuck` is called, on another thread, if a handler has blocked the event loop past its time.

        The address and the credentials are as for a `Client`.
        """
        self._target = targets.resolve(address, **credentials)
        self._options = options or HostOptions()
        self._on_stuck = on_stuck
        self._hello, registered = app.describe(self._options.name or f"{socket.gethostname()}:{os.getpid()}")
        topology.raise_all(topology.size_problems(self._hello))
        self._definitions = with_routers(registered)
        self._kinds = [ServedKind(*pair) for pair in app.tasks]
        for served, spec in zip(self._kinds, self._hello.kinds, strict=True):
            on_threads = not all(is_async for _, is_async in served.phases.values())
            spec.slots = min(self._options.max_tasks, self._options.threads) if on_threads else self._options.max_tasks
        self._workers: list[Workers] = []
        self._threads: list[Threads] = []
        # The rest is for the states and inputs of runs in progress.
        self._budget = Budget(self._options.cache_mib * limits.MIB * 3 // 4)
        self._streams: dict[int, Stream] = {}
        self._serving: list[asyncio.Task[None]] = []
        self.stopping = asyncio.Event()
        self._failure: TasukiError | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._ticks_fast = False
        self._lateness = 0.0
        self.in_grace = True
        self._grace_ends_at: float | None = None
        # Set once every shard that can be reached has accepted this host's relays.
        self.registered = asyncio.Event()

    @property
    def told_to_stop(self) -> bool:
        return self._grace_ends_at is not None

    def expect_stop(self) -> None:
        """Start the grace period. Unlike `stop`, this needs no turn of the event loop, which a handler may hold."""
        if self._grace_ends_at is None:
            self._grace_ends_at = time.monotonic() + self._options.grace_seconds

    def stop(self) -> None:
        """Drain, then return from `run`."""
        self.expect_stop()
        self.stopping.set()

    async def run(self) -> None:
        """Serve until `stop`. Raises if the controller refuses it, or `host.hung` if the process should restart."""
        self._loop = asyncio.get_running_loop()
        guard_heapq()
        async with AsyncExitStack() as stack:
            await self._set_up(stack)
            if self.stopping.is_set():
                return
            self._workers += map(self._workers_for, self._definitions)
            self._scheduler = LoopScheduler(self._options.threads)
            stack.callback(self._scheduler.close)
            owners = Owners(self._target, self._open_channel, self._stop_serving)
            stack.push_async_callback(owners.close)
            with watchdog.watching(self._handlers(), self._is_stuck, self._on_stuck):
                await transport.first_to_end(*map(asyncio.create_task, (self._serve(owners), self._limit_drain())))
        if self._failure and not self.told_to_stop:
            raise self._failure

    async def _set_up(self, stack: AsyncExitStack) -> None:
        hooked: list[hooks.Hooked] = [
            *((each.tasklet, f"tasklet {each.spec.name!r}") for each in self._definitions),
            *((each.task, f"task {each.kind.spec.name!r}") for each in self._kinds),
        ]
        setups = [(getattr(target, "setup", None), owner, math.inf) for target, owner in hooked]
        # Nothing is served yet, so a setup may hold the loop for as long as the host is not told to stop.
        with watchdog.watching(setups, self._is_stuck, self._on_stuck, warns=False):
            await hooks.set_up(stack, hooked, self.stopping, self._options.grace_seconds)

    def _open_channel(self, target: targets.Target) -> grpc.aio.Channel:
        return transport.open_channel(target)

    def _handlers(self) -> Iterator[watchdog.Watched]:
        for each in self._definitions:
            for name in "run", *HOOKS:
                yield getattr(each.tasklet, name, None), f"tasklet {each.spec.name!r}", _timeout_seconds(each)
        for served in self._kinds:
            phases = {cls.__name__: handler for cls, (handler, _) in served.phases.items()} | {"": served.abort[0]}
            for tag, handler in phases.items():
                yield handler, f"task {served.kind.spec.name!r}", served.timeouts.get(tag, math.inf)

    def _is_stuck(self, timeout_seconds: float, blocked_seconds: float) -> bool:
        past_grace = self._grace_ends_at is not None and time.monotonic() > self._grace_ends_at
        return past_grace or blocked_seconds > timeout_seconds + _STUCK_SECONDS

    def _workers_for(self, definition: Definition) -> Workers:
        if definition.is_async:
            return Coroutines(definition.handler_with(crossing.from_loop), self._finished)
        handler = definition.handler_with(partial(crossing.from_thread, self._loop))
        self._threads.append(Threads(handler, self._finished_on_thread, self._options.threads))
        return self._threads[-1]

    async def _serve(self, owners: Owners) -> None:
        """Starts again if the controller is replaced by one with another number of shards."""
        while await streams.reach(owners, None, self.stopping, lambda: streams.report_absence(owners.place(None))):
            hello = self._hello_for(owners.count)
            self._streams = {shard: Stream(self, owners, shard, hello) for shard in range(owners.count)}
            checked = asyncio.Event()
            self._serving = [asyncio.create_task(self._keep(stream, checked)) for stream in self._streams.values()]
            try:
                done, _ = await asyncio.wait(self._serving, return_when=asyncio.FIRST_EXCEPTION)
            finally:
                self._stop_serving()
                await asyncio.gather(*self._serving, return_exceptions=True)
            for task in done:
                if not task.cancelled():
                    task.result()

    def _stop_serving(self) -> None:
        for task in self._serving:
            task.cancel()

    def _hello_for(self, shards: int) -> pb.Hello:
        """Each shard fills its slots without regard to the others."""
        hello = copy.deepcopy(self._hello)
        for kind in hello.kinds:
            kind.slots = max(1, kind.slots // shards)
        return hello

    async def _keep(self, stream: Stream, checked: asyncio.Event) -> None:
        """A registration that one shard refuses must change none, so all are asked first."""
        if len(everyone := self._streams.values()) > 1:
            await stream.check()
            while not (checked.is_set() or self.stopping.is_set() or all(each.is_checked for each in everyone)):
                with suppress(TimeoutError):
                    await asyncio.wait_for(checked.wait(), _CHECK_SECONDS)
                if not any(each.is_checking for each in everyone):
                    break
            checked.set()
        await stream.stay_attached()

    def attach(self, stream: Stream) -> Attachment:
        desk = Desk(self._kinds, StreamScheduler(self._scheduler, stream.writable.set)) if self._kinds else None
        offload = partial(self._offload, stream)
        return Attachment(self._definitions, self._workers, offload, self._budget, desk=desk, shard=stream.shard)

    def received(self, response: pb.AttachResponse) -> None:
        if response.work or response.reserves:
            self._tick_soon(fast=True)
        if response.HasField("welcome"):
            if all(stream.was_welcomed for stream in self._streams.values() if stream.is_checked):
                self.registered.set()
            self._tick_soon(fast=False)
        if response.drain:
            self.stop()
        if response.revokes:
            self._check_hung()

    async def _limit_drain(self) -> None:
        await self.stopping.wait()
        grace = self._options.grace_seconds
        log.info("draining for up to %g s", grace)
        self._wake_writers()
        await asyncio.sleep(grace)
        self.in_grace = False
        self._wake_writers()
        await asyncio.sleep(_GOODBYE_SECONDS)

    def _wake_writers(self) -> None:
        for stream in self._streams.values():
            stream.writable.set()

    def detaching(self, stream: Stream) -> None:
        """The controller does not time out what ran under a stream that has ended."""
        for definition, workers in zip(self._definitions, self._workers, strict=True):
            if isinstance(workers, Threads) and workers.abandon(stream.shard, seconds := _timeout_seconds(definition)):
                self._loop.call_later(seconds + PULSE_SECONDS, self._check_hung)

    def _check_hung(self) -> None:
        hung = sum(threads.hung() for threads in self._threads) + self._scheduler.hung()
        if hung >= min(self._options.max_hung, self._options.threads):
            self._failure = TasukiError(
                "host.hung", f"{hung} timed-out attempts never returned, and hold their threads."
            )
            self.stopping.set()

    def _finished_on_thread(self, tape: Tape) -> None:
        # The loop is gone if a cancelled attempt outlives the host.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._finished, tape)

    def _finished(self, tape: Tape) -> None:
        if (stream := self._streams.get(tape.batch.shard)) and (attachment := stream.attachment):
            attachment.finished(tape)
            if not attachment.expects_more(tape):
                stream.writable.set()

    def _offload(self, stream: Stream, work: Callable[[], pb.Inspected]) -> None:
        self._loop.run_in_executor(None, work).add_done_callback(partial(self._inspected, stream, stream.attachment))

    def _inspected(self, stream: Stream, attachment: Attachment | None, done: asyncio.Future[pb.Inspected]) -> None:
        if attachment and not done.cancelled():
            attachment.inspected(done.result())
            stream.writable.set()

    def _tick_soon(self, *, fast: bool) -> None:
        if self._tick and (self._ticks_fast or not fast):
            return
        if self._tick:
            self._tick.cancel()
        delay, self._ticks_fast = TICK_SECONDS if fast else PULSE_SECONDS, fast
        self._tick = self._loop.call_later(delay, self._on_tick, time.perf_counter(), delay)

    def _on_tick(self, set_at: float, delay: float) -> None:
        self._tick = None
        attached = [(stream, stream.attachment) for stream in self._streams.values() if stream.attachment]
        if not attached:
            return
        elapsed = time.perf_counter() - set_at
        self._lateness = max(elapsed - delay, self._lateness * 0.7)
        for threads in self._threads:
            threads.tick(elapsed, self._lateness)
        if self._kinds:
            self._check_hung()
        for stream, attachment in attached:
            self._tick_soon(fast=attachment.tick(self._loop.time()))
            if attachment.has_news or self.stopping.is_set():
                stream.writable.set()


def _timeout_seconds(definition: Definition) -> float:
    return definition.spec.timeout_seconds or _DEFAULT_TIMEOUT_SECONDS
