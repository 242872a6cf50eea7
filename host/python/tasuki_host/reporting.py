"""The part of a tape that the I/O loop reads, to put what the worker has published into results."""

from itertools import compress, pairwise

from tasuki_host.batch import Batch
from tasuki_host.outgoing import Outgoing
from tasuki_host.recording import Recording
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.wire import to_wire

Stop = tuple[pb.StopKind.ValueType, TasukiError | None]
# How far back in a message a tape looks for a result to add to.
_LEASES_IN_TURN = 8


class Reporting(Recording):
    def __init__(self, batch: Batch) -> None:
        super().__init__(batch)
        # Stop after the current input.
        self.cut = False
        # The loop has called the current run slow.
        self.slow = False
        self._rejections: list[tuple[int, TasukiError]] = []
        self._fired: list[tuple[int, str]] = []
        # The runs that are over.
        self._ended: list[int] = []
        self._stops: dict[int, Stop] = {}
        self._deleted: set[int] = set()
        self._snapshots: dict[int, bytes] = {}
        self._reported_runs = self._reported_inputs = 0
        # Its slow run's index in the result that called it so.
        self._slow_at: int | None = None

    def report(self, outgoing: Outgoing, slow_run: int | None = None) -> None:
        """Send the runs that have ended since the last report, and `slow_run` if it is still going."""
        batch, ended = self.batch, len(self._ended)
        if ended == self._reported_runs and slow_run is None:
            return
        runs = self._ended[self._reported_runs : ended]
        marks = [self._reported_inputs, *self._ended_at[self._reported_runs + 1 : ended + 1]]
        over = len(runs)
        if slow_run is not None:
            # Cutting first means that at most one input ends after those counted here.
            self.cut = True
            done = self.inputs_done
            if self.run == slow_run and len(self._ended) == ended and slow_run not in self._deleted:
                self.slow = True
                runs.append(slow_run)
                marks.append(done)
        if not runs:
            return
        self._reported_runs, self._reported_inputs = ended, marks[-1]
        keys = [batch.keys[run] for run in runs]
        if self._snapshots:
            for run in filter(self._snapshots.__contains__, runs):
                outgoing.add_snapshot(batch.work.lease, batch.keys[run], self._snapshots.pop(run))
        changes = self._changes[self._change_ends[marks[0]] : self._change_ends[marks[-1]]]
        size = self.value_bytes + sum(map(len, changes)) + len("".join(keys))
        result = self._result_in(outgoing.message(size), keys[0])
        first = len(result.keys)
        self._add_inputs(result, marks[0], marks[-1], changes)
        result.keys.extend(keys)
        result.change_seqs.extend([batch.change_seqs[run] for run in runs])
        result.counts.extend([end - start for start, end in pairwise(marks)])
        if self._stops:
            for index, run in enumerate(runs[:over], first):
                if stop := self._stops.get(run):
                    result.stops.add(run=index, kind=stop[0], error=stop[1] and to_wire(stop[1]))
        if self._deleted:
            result.deleted.extend(index for index, run in enumerate(runs[:over], first) if run in self._deleted)
        if len(runs) > over:
            result.stops.add(run=first + over, kind=pb.STOP_KIND_RUNNING)
            batch.change_seqs[runs[-1]] += self._change_ends[marks[-1]] - self._change_ends[marks[-2]]
            self._slow_at = first + over

        states = [batch.loaded[run] for run in runs[:over]]
        batch.served.cache.put(compress(keys, states), list(filter(None, states)))
        batch.open -= over

    def _result_in(self, request: pb.AttachRequest, key: str) -> pb.Result:
        """Handlers that wait have a tape for each Cell, and a result costs as much as twenty inputs. So they share one.

        But a result names a Cell once, so a slow run does not end in the one that called it slow.
        """
        lease, at = self.batch.work.lease, self._slow_at
        for result in reversed(request.results[-_LEASES_IN_TURN:]):
            if result.lease == lease:
                if at is None or result.keys[at : at + 1] != [key]:
                    return result
                break
        return request.results.add(lease=lease)

    def _add_inputs(self, result: pb.Result, start: int, end: int, changes: list[bytes]) -> int:
        """Returns what was added to the index of each item."""
        first_value, last_value = self._value_ends[start], self._value_ends[end]
        shift, earlier_values = len(result.change_ends) - start, len(result.values)
        change_shift, value_shift = len(result.changes) - self._change_ends[start], earlier_values - first_value
        change_ends, value_ends = self._change_ends[start + 1 : end + 1], self._value_ends[start + 1 : end + 1]
        result.change_ends.extend([each + change_shift for each in change_ends] if change_shift else change_ends)
        result.value_ends.extend([each + value_shift for each in value_ends] if value_shift else value_ends)
        if changes:
            result.changes.extend(changes)
        if last_value > first_value:
            result.values.extend(self.values[first_value:last_value])
            if self.ports or (earlier_values and result.ports):
                result.ports.extend(["out"] * (earlier_values - len(result.ports)))
                result.ports.extend([self.ports.get(index, "out") for index in range(first_value, last_value)])
        if self.event_times:
            result.event_times.extend(self.event_times[start:end])
        for index, act in self._acts[:]:
            if start <= index < end:
                act.at = index + shift
                result.acts.append(act)
        if self._skipped:
            result.skipped.extend(index + shift for index in self._skipped[:] if start <= index < end)
        for index, name in self._fired[:]:
            if start <= index < end:
                result.fired[index + shift] = name
        for index, timer in self._timer_ops[:]:
            if start <= index < end:
                op = result.timers.add()
                op.at, op.name, op.kind, op.time_ms = index + shift, timer.name, timer.kind, timer.time_ms
                op.payload, op.cause = timer.payload, timer.cause
                if timer.traceparent:
                    op.traceparent = timer.traceparent
        for index, error in self._rejections[:]:
            if start <= index < end:
                result.rejections.add(input=index + shift, error=to_wire(error))
        return shift
