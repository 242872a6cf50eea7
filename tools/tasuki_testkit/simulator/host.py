"""A host process on virtual time. In place of threads, it steps several tapes, one input at a time."""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any
from unittest.mock import patch

from tasuki.context import Ctx
from tasuki.definition import Definition
from tasuki_host.attachment import PULSE_SECONDS, Attachment, Workers, WorkQueue
from tasuki_host.cache import Budget
from tasuki_host.tape import Tape
from tasuki_host.tasks.desk import Desk
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.controller import Controller
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.network import End
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.scheduler import VirtualScheduler
from tasuki_testkit.simulator.tasklets import Stage

TICK_MS = 8


class Steppers:
    """The `Workers` of one tasklet. A tape that is slow or cancelled does not count against their number."""

    def __init__(self, host: "Host", definition: Definition, most: int) -> None:
        self.queue = WorkQueue()
        self._host, self._run, self._most = host, definition.handler, most
        self._writing: list[Tape] = []

    def wake(self) -> None:
        if self.queue.waiting_runs():
            self._host.after(0.05, self._start)

    def _start(self) -> None:
        while sum(not (tape.slow or tape.cancelled) for tape in self._writing) < self._most:
            if (tape := self.queue.next_tape()) is None:
                return
            self._writing.append(tape)
            self._host.after(0, partial(self._step, tape, tape.attempts()))

    def _step(self, tape: Tape, attempts: Iterator[tuple[Any, Any, Ctx]]) -> None:
        host = self._host
        if tape.batch.work.snapshot and host.stage.fails_a_snapshot():
            with patch.object(limits, "SNAPSHOT_BYTES", 0):
                arguments = next(attempts, None)
        else:
            arguments = next(attempts, None)
        if arguments is None:
            self._writing.remove(tape)
            host.after(host.random.random(), partial(host.finished, tape))
            self._start()
            return
        assert tape.run is not None
        host.stage.prepare(tape.batch.work.lease, tape.batch.keys[tape.run], arguments[2])
        try:
            self._run(*arguments)
        except (TasukiError, ConnectionError) as error:
            tape.error = error
        then = partial(self._kill, tape) if host.stage.kills else partial(self._step, tape, attempts)
        host.after(host.stage.takes_ms, then)

    def _kill(self, tape: Tape) -> None:
        # To a later stream, an attempt left over from an earlier one is a fault like any other.
        if tape.cancelled and self._host.end:
            self._host.end.link.disturbed = True
        self._host.crash(0)


class Host:
    """Restarts a moment after it ends, as under a supervisor."""

    def __init__(
        self, name: str, clock: Clock, random: Random, controller: Controller, stage: Stage, scenario: Scenario
    ) -> None:
        self._clock, self.random, self._controller, self.stage = clock, random, controller, stage
        self._name, self._scenario = name, scenario
        self._life = 0
        self._frozen: list[Callable[[], None]] | None = None
        self._draining = self._ticking = False
        # Rises when a tick is set, which cancels the one before.
        self._ticks = 0
        self.end: End | None = None
        self.attachment: Attachment | None = None
        self.scheduler = VirtualScheduler(self, self._flush)

    def start(self) -> None:
        self.release = self.random.choice(self.stage.releases)
        self._hello, self._definitions = self.stage.build(self.release)
        self._workers = [Steppers(self, each, self.random.randint(1, 3)) for each in self._definitions]
        self._attach()

    def after(self, delay_ms: float, action: Callable[[], None]) -> None:
        """Unless the process ends first."""
        self._clock.after(delay_ms, partial(self._act, self._life, action))

    def _act(self, life: int, action: Callable[[], None]) -> None:
        if life == self._life:
            if self._frozen is None:
                action()
            else:
                self._frozen.append(action)

    def _attach(self) -> None:
        budget, message_bytes = Budget(self._scenario.host_cache * 700), self._scenario.message_bytes
        desk = Desk(kinds, self.scheduler) if (kinds := self.stage.kinds(self.release)) else None
        workers: list[Workers] = [*self._workers]
        self.attachment = Attachment(self._definitions, workers, self._offload, budget, message_bytes, desk)
        self.end = end = self._controller.connect(self._name)
        end.receiver = lambda message: self._act(self._life, partial(self._receive, end, message))
        end.send(pb.AttachRequest(hello=self._hello))

    def _receive(self, end: End, message: pb.AttachResponse | TasukiError | None) -> None:
        if end is not self.end or self.attachment is None:
            return
        if isinstance(message, pb.AttachResponse):
            self.attachment.receive(message)
            self._flush()
            if message.work or message.reserves:
                self._tick_soon(TICK_MS)
            return
        require(message is None or message.code == "host.silent", "a host is cut off only for silence", message)
        end.close()
        self.attachment.cancel()
        self.end = self.attachment = None
        if self._draining:
            self._exit()
        else:
            self.after(self.random.uniform(1, 60), self._attach)

    def _flush(self) -> None:
        if self.attachment and self.end:
            while request := self.attachment.take(self._clock.ms / 1000):
                self.end.send(request)
            if self._draining and not self.attachment.is_busy:
                self._exit()

    def finished(self, tape: Tape) -> None:
        if self.attachment:
            self.attachment.finished(tape)
            self._flush()

    def _offload(self, work: Callable[[], pb.Inspected]) -> None:
        def fold(attachment: Attachment | None = self.attachment) -> None:
            assert attachment is not None
            attachment.inspected(work())
            self._flush()

        self.after(self.random.uniform(0, 10), fold)

    def _tick_soon(self, delay_ms: float) -> None:
        if delay_ms == TICK_MS:
            if self._ticking:
                return
            self._ticking = True
        self._ticks = ticks = self._ticks + 1
        self.after(delay_ms, lambda: self._tick() if self._ticks == ticks else None)

    def _tick(self) -> None:
        self._ticking = False
        if self.attachment and self.attachment.is_busy:
            for workers in self._workers:
                workers.wake()
            self._tick_soon(TICK_MS if self.attachment.tick(self._clock.ms / 1000) else PULSE_SECONDS * 1000)
            self._flush()

    def freeze(self, ms: float) -> None:
        """Do nothing for a while, though the stream stays up."""
        if self._frozen is None and self.end:
            self.end.link.disturbed = self.end.link.stalled = True
            self._frozen = []
            self._clock.after(ms, partial(self._thaw, self._frozen))

    def _thaw(self, actions: list[Callable[[], None]]) -> None:
        if self._frozen is actions:
            self._frozen, life = None, self._life
            for action in actions:
                self._act(life, action)

    def drain(self, grace_ms: float) -> None:
        if self.attachment and self._frozen is None and not self._draining:
            self._draining = True
            self.after(grace_ms, self._exit)
            self.attachment.drain()
            self._flush()

    def crash(self, noticed_ms: float) -> None:
        if self.end:
            self.end.open = False
            self.end.link.cut(0, noticed_ms + self.end.link.network.delay_ms())
        self._exit()

    def _exit(self) -> None:
        if self.end:
            self.end.close()
        self._life += 1
        self.scheduler.close()
        self.scheduler = VirtualScheduler(self, self._flush)
        self.end = self.attachment = self._frozen = None
        self._draining = self._ticking = False
        self.after(self.random.uniform(1, 100), self.start)
