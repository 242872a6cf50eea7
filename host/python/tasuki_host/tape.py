"""Runs inputs one after another and records their effects, in the columns that a `Result` has.

One worker writes a tape while the I/O loop reads it, with no lock. That holds because the lists only grow past what
has been published, and each step is published by its last append: `change_ends` for an input, `_ended` for a run.
"""

import inspect
from collections.abc import Callable, Iterator
from typing import Any, Literal

from tasuki.context import Ctx
from tasuki.times import TimerFiring
from tasuki_host import errors, undoing
from tasuki_host.agenda import Agenda
from tasuki_host.batch import Batch
from tasuki_host.cache import Loaded
from tasuki_host.journals import Scratch
from tasuki_host.leftovers import CheckedLog, Streak
from tasuki_host.reporting import Reporting
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb

_BATCH_BYTES = limits.BATCH_BYTES


class Tape(Reporting):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        # What the handler raised, set by the worker.
        self.error: BaseException | None = None
        self.on_cancel: Callable[[], object] | None = None
        # When the loop first saw the current run.
        self.seen: tuple[int | None, float] = None, 0

        # Set by the worker, in whose context it belongs.
        self._streak: Streak

    def attempts(self) -> Iterator[tuple[Any, Any, Ctx]]:
        """Yields the arguments for each call of `run`. Before the next, set `error` or call `returned` if need be.

        This is the host's inner loop, so it is flat.
        """
        batch, changes, values = self.batch, self._changes, self.values
        starts, bodies, states = batch.starts, batch.bodies, batch.loaded
        keys = batch.keys if batch.served.definition.keyed else [""] * len(states)
        snapshotting, single, timed = batch.work.snapshot, batch.work.single, bool(batch.horizons)
        claim, decode = batch.unclaimed.popleft, batch.decode
        change_ends, value_ends = self._change_ends, self._value_ends
        weighed = change_bytes = 0
        self._streak = Streak()
        while not self.cut:
            try:
                run = claim()
            except IndexError:
                return
            loaded = states[run] or self._restore(run)
            if loaded and snapshotting:
                self._snapshot(run, loaded)
            elif loaded:
                key, journal, first_change = keys[run], loaded.journal, len(changes)
                journal.log, bytes_before = CheckedLog(changes) if loaded.has_failed else changes, change_bytes
                self.run = run
                if timed:
                    self.agenda = Agenda(batch, run, self._timer_ops)
                for position in self.agenda or range(starts[run], starts[run + 1]):
                    try:
                        value = decode(bodies[position]) if position >= 0 else self._start_firing()
                    except Exception as error:
                        if not self._undecodable(run, position, errors.from_decoder(error)):
                            break
                    else:
                        self.ctx = ctx = Ctx(key, self, position)
                        yield value, journal.state, ctx
                        self.ctx = None
                        while weighed < len(changes):
                            change_bytes += len(changes[weighed])
                            weighed += 1
                        if self.value_bytes + change_bytes > _BATCH_BYTES:
                            self._end_message()
                        if self.error is None and not journal.broken:
                            journal.undo.clear()
                            if self.deleting:
                                self._deleted.add(run)
                        else:
                            weighed = change_ends[-1]
                            if not self._roll_back(run, loaded):
                                break
                    value_ends.append(len(values))
                    change_ends.append(len(changes))
                    if self.cut or journal.broken or self.deleting or single:
                        break
                journal.log = None
                loaded.change_seq += len(changes) - first_change
                self.run = None
                if self.deleting:
                    self.deleting, states[run] = False, None
                    loaded.discard()
                loaded.allowance -= change_bytes - bytes_before
                if loaded.allowance < 0 and states[run]:
                    loaded.weigh()
            self._ended_at.append(len(change_ends) - 1)
            self._ended.append(run)

    def _end_message(self) -> None:
        """The attempt that has just ended is the tape's last, and fails if it is too large by itself."""
        self.cut = True
        try:
            self.check_size()
        except TasukiError as error:
            self.error = self.error or error

    def _stop(self, run: int, kind: pb.StopKind.ValueType, error: TasukiError) -> None:
        self._count_error(error)
        self._stops[run] = kind, error

    def _count_error(self, error: TasukiError) -> None:
        self.value_bytes += len(error.message)
        if self.value_bytes > _BATCH_BYTES:
            self.cut = True

    def _start_firing(self) -> TimerFiring:
        agenda, decode = self.agenda, self.batch.served.definition.decode_payload
        assert agenda is not None and agenda.firing is not None
        timer = agenda.firing
        if agenda.position is None:
            self._fired.append((self.inputs_done, timer.name))
        if decode is None:
            raise ValueError("this is a timer's firing, and the tasklet no longer has on_timer")
        kind: Literal["event", "wall"] = "event" if timer.kind == pb.TIMER_KIND_EVENT else "wall"
        return TimerFiring(timer.name, kind, timer.time_ms, decode(timer.payload))

    def returned(self, value: object) -> None:
        """The handler returned something other than None."""
        assert self.run is not None and self.ctx is not None
        loaded = self.batch.loaded[self.run]
        if inspect.isawaitable(value) or inspect.isgenerator(value) or inspect.isasyncgen(value):
            if inspect.iscoroutine(value):
                value.close()
            position, kind = self.ctx._position, type(value).__name__
            name = undoing.handler_name(self.batch.bodies[position]) if position >= 0 else "on_timer"
            message = f"{name} returned a {kind}, which nothing runs. Declare it `async def`, and await."
            self.error = TasukiError("handler.invalid", message)
        elif loaded and isinstance(loaded.journal, Scratch):
            loaded.journal.state = value

    def _restore(self, run: int) -> Loaded | None:
        batch = self.batch
        if run not in batch.fresh:
            self._stops[run] = pb.STOP_KIND_UNLOADED, None
            return None
        key = batch.keys[run]
        try:
            loaded = batch.loaded[run] = batch.served.restore(key, batch.logs.pop(key, []), batch.change_seqs[run])
        except TasukiError as error:
            self._stop(run, pb.STOP_KIND_BLOCKED, error)
            return None
        return loaded

    def _snapshot(self, run: int, loaded: Loaded) -> None:
        try:
            snapshot = loaded.journal.snapshot()
            if len(snapshot) > limits.SNAPSHOT_BYTES:
                raise limits.exceeded("its state", len(snapshot), limits.SNAPSHOT_BYTES)
        except TasukiError as error:
            self._stop(run, pb.STOP_KIND_NO_SNAPSHOT, error)
        else:
            self._snapshots[run] = snapshot
        if loaded.allowance < 0:
            loaded.weigh()

    def _roll_back(self, run: int, loaded: Loaded) -> bool:
        """Erase the attempt. Returns whether the input is done."""
        error, self.error = self.error or RuntimeError("a change was interrupted and could not be undone"), None
        self.deleting = False
        while self._timer_ops and self._timer_ops[-1][0] == self.inputs_done:
            self._timer_ops.pop()
        while self._acts and self._acts[-1][0] == self.inputs_done:
            self._acts.pop()
        if self._skipped and self._skipped[-1] == self.inputs_done:
            self._skipped.pop()
        del self._changes[self._change_ends[-1] :]
        for index in range(self._value_ends[-1], len(self.values)):
            self.ports.pop(index, None)
        del self.values[self._value_ends[-1] :]
        self._streak.has_failed = loaded.has_failed = True
        self._streak, loaded.journal.log = Streak(), CheckedLog(self._changes)
        if not loaded.journal.rollback():
            self.batch.loaded[run] = None
        reported, retryable = errors.from_handler(error)
        return self._fail(run, reported, retryable=retryable)

    def _undecodable(self, run: int, position: int, error: TasukiError) -> bool:
        return self._fail(run, error, retryable=False)

    def _fail(self, run: int, error: TasukiError, *, retryable: bool) -> bool:
        if retryable or self.batch.work.stop_on_failure:
            self._stop(run, pb.STOP_KIND_FAILED if retryable else pb.STOP_KIND_REJECTED, error)
            if self._fired and self._fired[-1][0] == self.inputs_done:
                self._fired.pop()
            return False
        if self.batch.served.definition.gives_event_times:
            self.event_times.append(0)
        self._count_error(error)
        self._rejections.append((self.inputs_done, error))
        return True

    def cancel(self) -> None:
        """Called by the loop."""
        self.cancelled = self.cut = True
        if self.on_cancel:
            self.on_cancel()
