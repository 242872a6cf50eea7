"""A running host: sets tasklets up, keeps a stream to the controller, and drains when asked to stop."""

import asyncio
import inspect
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
from tasuki.tasks.kinds import PHASE
from tasuki_host import crossing, errors, watchdog
from tasuki_host.attachment import PULSE_SECONDS, Attachment, Workers
from tasuki_host.coroutines import Coroutines
from tasuki_host.tape import Tape
from tasuki_host.tasks.desk import Desk
from tasuki_host.tasks.scheduler import LoopScheduler
from tasuki_host.tasks.served import ServedKind
from tasuki_host.threads import Threads
from tasuki_proto import handshakes, limits, targets, topology, transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import host_pb2_grpc

Stream = grpc.aio.StreamStreamCall[pb.AttachRequest, pb.AttachResponse]

TICK_SECONDS = 0.004
_GOODBYE_SECONDS = 2.0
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
        self._address = self._target.address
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
        self._attachment: Attachment | None = None
        self._writable = asyncio.Event()
        self._stopping = asyncio.Event()
        self._failure: TasukiError | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._ticks_fast = False
        self._lateness = 0.0
        self._in_grace = True
        self._grace_ends_at: float | None = None
        # Set once the controller has accepted this host's relays.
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
        self._stopping.set()

    async def run(self) -> None:
        """Serve until `stop`. Raises if the controller refuses it, or `host.hung` if the process should restart."""
        self._loop = asyncio.get_running_loop()
        guard_heapq()
        async with AsyncExitStack() as stack:
            for definition in self._definitions:
                await _set_up(stack, definition.tasklet, f"tasklet {definition.spec.name!r}")
                self._workers.append(self._workers_for(definition))
            for served in self._kinds:
                await _set_up(stack, served.task, f"task {served.kind.spec.name!r}")
            self._scheduler = LoopScheduler(self._writable.set, self._options.threads)
            stack.callback(self._scheduler.close)
            channel = await stack.enter_async_context(self._open_channel())
            await transport.first_to_end(
                asyncio.create_task(self._stay_attached(host_pb2_grpc.HostServiceStub(channel))),
                asyncio.create_task(self._limit_drain()),
                asyncio.create_task(handshakes.watch(channel, self._target, self.registered.is_set)),
                asyncio.create_task(watchdog.watch_loop(self._handlers(), self._is_stuck, self._on_stuck)),
            )
        if self._failure and not self.told_to_stop:
            raise self._failure

    def _open_channel(self) -> grpc.aio.Channel:
        return transport.open_channel(self._target)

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

    async def _stay_attached(self, stub: "host_pb2_grpc.HostServiceAsyncStub") -> None:
        delays, reported = transport.reconnect_delays(), False
        while not self._stopping.is_set():
            stream = stub.Attach()
            # The rest is for the states and inputs of runs in progress.
            cache_bytes = self._options.cache_mib * limits.MIB * 3 // 4
            desk = Desk(self._kinds, self._scheduler) if self._kinds else None
            attachment = Attachment(self._definitions, self._workers, self._offload, cache_bytes, desk=desk)
            self._attachment = attachment
            cause = "it ended the stream"
            try:
                await transport.admitted(stream)
                await stream.write(pb.AttachRequest(hello=self._hello))
                tasks = map(asyncio.create_task, (self._read(stream, attachment), self._write(stream, attachment)))
                await transport.first_to_end(*tasks)
            except (grpc.aio.AioRpcError, asyncio.InvalidStateError) as error:
                refusal = transport.rpc_error(error) if isinstance(error, grpc.aio.AioRpcError) else None
                if refusal and refusal.code.startswith("access."):
                    raise refusal from None
                cause = "the connection failed"
            except TasukiError as error:
                if error.code.startswith("topology."):
                    raise
                cause = str(error)
            finally:
                stream.cancel()
                self._time_abandoned_attempts()
                attachment.cancel()
                self._attachment = None
            if attachment.store_id:
                delays, reported = transport.reconnect_delays(), False
            if not (reported or self._stopping.is_set()):
                reported = True
                log.warning("no controller at %s (%s); trying again until there is", self._address, cause)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), next(delays))

    async def _read(self, stream: Stream, attachment: Attachment) -> None:
        while isinstance(response := await stream.read(), pb.AttachResponse):
            attachment.receive(response)
            if response.work or response.reserves:
                self._tick_soon(fast=True)
            if response.HasField("welcome"):
                log.info("host %s is attached to %s", self._hello.name, self._address)
                self.registered.set()
                self._tick_soon(fast=False)
            if response.drain:
                self.stop()
            if response.revokes:
                self._check_hung()
            if response.inspects or self._stopping.is_set():
                self._writable.set()

    async def _write(self, stream: Stream, attachment: Attachment) -> None:
        draining = False
        while not draining or (attachment.is_busy and self._in_grace):
            await self._writable.wait()
            self._writable.clear()
            if self._stopping.is_set() and not draining:
                draining = True
                attachment.drain()
            while request := attachment.take(self._loop.time()):
                await stream.write(request)
        # The controller ends the stream once it has read all this, and that ends `_read`.
        await stream.done_writing()
        await asyncio.Future()

    async def _limit_drain(self) -> None:
        await self._stopping.wait()
        grace = self._options.grace_seconds
        log.info("draining for up to %g s", grace)
        self._writable.set()
        await asyncio.sleep(grace)
        self._in_grace = False
        self._writable.set()
        await asyncio.sleep(_GOODBYE_SECONDS)

    def _time_abandoned_attempts(self) -> None:
        """The controller does not time out what ran under a stream that has ended."""
        for definition, workers in zip(self._definitions, self._workers, strict=True):
            if isinstance(workers, Threads) and workers.abandon(seconds := _timeout_seconds(definition)):
                self._loop.call_later(seconds + PULSE_SECONDS, self._check_hung)

    def _check_hung(self) -> None:
        hung = sum(threads.hung() for threads in self._threads) + self._scheduler.hung()
        if hung >= min(self._options.max_hung, self._options.threads):
            self._failure = TasukiError(
                "host.hung", f"{hung} timed-out attempts never returned, and hold their threads."
            )
            self._stopping.set()

    def _finished_on_thread(self, tape: Tape) -> None:
        # The loop is gone if a cancelled attempt outlives the host.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._finished, tape)

    def _finished(self, tape: Tape) -> None:
        if self._attachment:
            self._attachment.finished(tape)
            if not self._attachment.expects_more(tape):
                self._writable.set()

    def _offload(self, work: Callable[[], pb.Inspected]) -> None:
        self._loop.run_in_executor(None, work).add_done_callback(partial(self._inspected, self._attachment))

    def _inspected(self, attachment: Attachment | None, done: asyncio.Future[pb.Inspected]) -> None:
        if attachment and not done.cancelled():
            attachment.inspected(done.result())
            self._writable.set()

    def _tick_soon(self, *, fast: bool) -> None:
        if self._tick and (self._ticks_fast or not fast):
            return
        if self._tick:
            self._tick.cancel()
        delay, self._ticks_fast = TICK_SECONDS if fast else PULSE_SECONDS, fast
        self._tick = self._loop.call_later(delay, self._on_tick, time.perf_counter(), delay)

    def _on_tick(self, set_at: float, delay: float) -> None:
        self._tick, attachment = None, self._attachment
        if attachment is None:
            return
        elapsed = time.perf_counter() - set_at
        self._lateness = max(elapsed - delay, self._lateness * 0.7)
        for threads in self._threads:
            threads.tick(elapsed, self._lateness)
        if self._kinds:
            self._check_hung()
        self._tick_soon(fast=attachment.tick(self._loop.time()))
        self._writable.set()


def _timeout_seconds(definition: Definition) -> float:
    return definition.spec.timeout_seconds or _DEFAULT_TIMEOUT_SECONDS


async def _set_up(stack: AsyncExitStack, target: object, owner: str) -> None:
    await _call_hook(target, owner, "setup")
    stack.push_async_callback(_call_hook, target, owner, "teardown")


async def _call_hook(target: object, owner: str, name: str) -> None:
    hook = getattr(target, name, None)
    try:
        # A task may well have a phase of that name.
        if hook and not hasattr(hook, PHASE) and inspect.isawaitable(result := hook()):
            await result
    except Exception as error:
        raise TasukiError(f"host.{name}_failed", f"{name} of {owner} raised:\n{errors.describe(error)}") from None
