"""The order of one run's items: its inputs, with the timers that fire before, between and after them."""

import heapq
from collections.abc import Iterator

import msgspec

from tasuki_host.batch import Batch, Timer
from tasuki_proto import timers
from tasuki_proto.v1 import host_pb2 as pb

# In place of an input's position.
FIRING = -1


class _Redriven(msgspec.Struct):
    name: str
    kind: str
    scheduled_at: int
    payload: msgspec.Raw


_decode_redriven = msgspec.json.Decoder(_Redriven).decode


class Agenda:
    __slots__ = (
        "_batch",
        "_heap",
        "_is_over",
        "_last",
        "_live",
        "_ops",
        "_ops_seen",
        "_run",
        "_wall",
        "firing",
        "horizon_ms",
        "position",
    )

    def __init__(self, batch: Batch, run: int, ops: list[tuple[int, Timer]]) -> None:
        """`ops` is the tape's list, which has only calls that count by the time the next item is asked for."""
        self._batch, self._run, self._ops = batch, run, ops
        self._ops_seen = len(ops)
        self.horizon_ms = batch.horizons[run]
        self._live: dict[str, Timer] = {}
        # Of the event timers. An entry that is no longer live is passed over.
        self._heap: list[tuple[int, str]] = []
        self._wall: list[Timer] = []
        for timer in batch.timers.get(run, ()):
            self._live[timer.name] = timer
            if timer.kind == pb.TIMER_KIND_EVENT:
                self._heap.append((timer.time_ms, timer.name))
            else:
                self._wall.append(timer)
        self._heap.sort()
        # More timers of the horizon's own time may not have fitted in the message, so none fires after the last sent.
        self._last = self._heap[-1] if self._heap and self._heap[-1][0] == self.horizon_ms else None
        self._is_over = False
        # The firing in progress, and if it was redriven, the position of the input that it came as.
        self.firing: Timer | None = None
        self.position: int | None = None

    def __iter__(self) -> Iterator[int]:
        batch, heap, ops = self._batch, self._heap, self._ops
        watermarks, redriven = batch.watermarks, batch.redriven_firings
        for position in range(batch.starts[self._run], batch.starts[self._run + 1]):
            if heap and heap[0][0] <= watermarks[position]:
                yield from self._fire_through(watermarks[position])
                if self._is_over:
                    return
            if redriven and position in redriven:
                yield from self._fire_again(position)
            else:
                yield position
            if len(ops) > self._ops_seen:
                self._take_ops()
        if heap:
            yield from self._fire_through(self.horizon_ms)
        for timer in self._wall:
            if self._live.get(timer.name) is timer and not self._is_over:
                yield from self._fire(timer)
                if heap:
                    yield from self._fire_through(self.horizon_ms)

    def _fire_through(self, watermark_ms: int) -> Iterator[int]:
        while self._heap and self._heap[0][0] <= watermark_ms:
            time_ms, name = heapq.heappop(self._heap)
            timer = self._live.get(name)
            if timer and timer.kind == pb.TIMER_KIND_EVENT and timer.time_ms == time_ms:
                if self._last and (time_ms, name) > self._last:
                    self._is_over = True
                    return
                yield from self._fire(timer)

    def _fire(self, timer: Timer) -> Iterator[int]:
        del self._live[timer.name]
        self.firing, self.position = timer, None
        yield FIRING
        if len(self._ops) > self._ops_seen:
            self._take_ops()

    def _fire_again(self, position: int) -> Iterator[int]:
        old = _decode_redriven(self._batch.bodies[position])
        kind = pb.TIMER_KIND_EVENT if old.kind == "event" else pb.TIMER_KIND_WALL
        self.firing, self.position = Timer(old.name, kind, old.scheduled_at, bytes(old.payload), 0), position
        yield FIRING

    def _take_ops(self) -> None:
        for _, op in self._ops[self._ops_seen :]:
            self._live.pop(op.name, None)
            if op.kind == pb.TIMER_KIND_EVENT and op.time_ms <= self.horizon_ms:
                self._live[op.name] = op
                heapq.heappush(self._heap, (op.time_ms, op.name))
        self._ops_seen = len(self._ops)

    def cause(self) -> int:
        """What the timers that the firing sets are known by."""
        assert self.firing is not None
        if self.position is not None:
            return self._batch.seqs[self.position]
        return timers.next_cause(self.firing.cause, self.firing.name)
