"""The host's side of one stream, without I/O: takes the controller's messages and says what to answer.

All but `WorkQueue` belongs to the I/O loop. When the stream ends, the attachment is cancelled and thrown away.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Protocol

from tasuki.definition import Definition
from tasuki.state import Journal
from tasuki_host.batch import Batch, Loaded, Logs, Served
from tasuki_host.tape import Tape
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import common_pb2
from tasuki_proto.v1 import host_pb2 as pb

# A run that lasts this long reports what it has, and hands the rest back.
SLOW_SECONDS = 0.025
PULSE_SECONDS = 0.5
CACHED_CELLS = 250_000


class WorkQueue:
    """One tasklet's batches, from which workers on any thread take tapes."""

    def __init__(self) -> None:
        self.batches: deque[Batch] = deque()
        # Those being written, or written and not yet reported.
        self.tapes: dict[Tape, None] = {}

    def waiting_runs(self) -> int:
        return sum(len(batch.unclaimed) for batch in tuple(self.batches))

    def next_tape(self) -> Tape | None:
        for batch in tuple(self.batches):
            if batch.unclaimed:
                tape = Tape(batch)
                self.tapes[tape] = None
                return tape
        return None


class Workers(Protocol):
    """Whatever calls one tasklet's handler. It gives each tape that it has written to `Attachment.finished`."""

    queue: WorkQueue

    def wake(self) -> None:
        """There is a new batch in the queue."""


class Attachment:
    def __init__(
        self,
        definitions: list[Definition],
        workers: list[Workers],
        offload: Callable[[Callable[[], pb.Inspected]], None],
        cached_cells: int = CACHED_CELLS,
    ) -> None:
        """`offload` runs slow work away from the loop, and gives the result to `inspected`."""
        self._definitions, self._workers, self._offload = definitions, workers, offload
        self._cached_cells = cached_cells
        self.store_id = ""
        self._served: dict[int, Served] = {}
        self._logs: dict[int, Logs] = {}
        self.batches: dict[int, Batch] = {}
        # Tapes whose run has been reported as slow, by lease and key.
        self._slow: dict[tuple[int, str], Tape] = {}
        self._draining = False
        self._outgoing: pb.AttachRequest | None = None
        self._spoke_at = 0.0

    def _request(self) -> pb.AttachRequest:
        if self._outgoing is None:
            self._outgoing = pb.AttachRequest()
        return self._outgoing

    def take(self, now: float) -> pb.AttachRequest | None:
        """All that there is to send."""
        request, self._outgoing = self._outgoing, None
        if request is not None:
            self._spoke_at = now
        return request

    def receive(self, response: pb.AttachResponse) -> None:
        if response.HasField("error"):
            raise TasukiError(response.error.code, response.error.message)
        if response.HasField("welcome"):
            self.store_id = response.welcome.store_id
        for assign in response.assigns:
            name = f"node {assign.node_name!r} of relay {assign.relay_name!r}"
            self._served[assign.node] = Served(assign.node, assign.handler, self._definitions[assign.handler], name)
        for revoke in response.revokes:
            if tape := self._slow.pop((revoke.lease, revoke.key), None):
                tape.cancel()
                tape.batch.open -= 1
                self._close_if_over(tape.batch)
        for restore in response.restores:
            logs = self._logs.setdefault(restore.token, {})
            for key, version, changes in zip(restore.keys, restore.schema_versions, restore.records, strict=True):
                logs.setdefault(key, []).append((version, changes))
        for inspect in response.inspects:
            self._inspect(inspect)
        for work in response.work:
            self._start(work)

    def _start(self, work: pb.Work) -> None:
        served = self._served[work.node]
        logs = self._logs.pop(work.lease, {})
        batch = self.batches[work.lease] = Batch(work, served, logs, self.store_id)
        if self._draining:
            self._hand_back(batch)
            return
        workers = self._workers[served.handler]
        while workers.queue.batches and not workers.queue.batches[0].unclaimed:
            workers.queue.batches.popleft()
        workers.queue.batches.append(batch)
        workers.wake()

    def finished(self, tape: Tape) -> None:
        batch = tape.batch
        self._workers[batch.served.handler].queue.tapes.pop(tape, None)
        if tape.cancelled or self.batches.get(batch.work.lease) is not batch:
            return
        if tape.slow:
            assert tape.seen[0] is not None
            del self._slow[batch.work.lease, batch.keys[tape.seen[0]]]
        tape.report(self._request)
        self._close_if_over(batch)

    def _close_if_over(self, batch: Batch) -> None:
        if batch.open:
            return
        self.batches.pop(batch.work.lease, None)
        queued = self._workers[batch.served.handler].queue.batches
        if batch in queued:
            queued.remove(batch)
        cache = batch.served.cache
        if len(cache) > self._cached_cells:
            for key in list(islice(cache, len(cache) - self._cached_cells * 7 // 8)):
                del cache[key]

    def tick(self, now: float) -> bool:
        """Call every `PULSE_SECONDS`. Returns whether a run is not yet known to be slow; if so, call again soon."""
        for workers in self._workers:
            for tape in list(workers.queue.tapes):
                if self.batches.get(tape.batch.work.lease) is tape.batch:
                    self._watch(tape, now)
                if tape.slow or tape.cancelled:
                    workers.queue.tapes.pop(tape, None)
        if now - self._spoke_at > PULSE_SECONDS:
            self._request()
        return sum(batch.open for batch in self.batches.values()) > len(self._slow)

    def _watch(self, tape: Tape, now: float) -> None:
        run = tape.run
        if run != tape.seen[0]:
            tape.seen = run, now
        is_slow = run is not None and now - tape.seen[1] >= SLOW_SECONDS
        tape.report(self._request, run if is_slow else None)
        if tape.slow and run is not None:
            self._slow[tape.batch.work.lease, tape.batch.keys[run]] = tape
        self._close_if_over(tape.batch)

    def _inspect(self, inspect: pb.Inspect) -> None:
        served, fresh = self._served[inspect.node], set(inspect.fresh)
        states = []
        for index, (key, change_seq) in enumerate(zip(inspect.keys, inspect.change_seqs, strict=True)):
            loaded = None if index in fresh else served.cache.get(key)
            states.append(_to_json(loaded) if loaded and loaded.change_seq == change_seq else b"")
        if fresh:
            self._offload(partial(_fold, served, inspect, self._logs.pop(inspect.id, {}), states))
        else:
            self.inspected(pb.Inspected(id=inspect.id, states=states))

    def inspected(self, inspected: pb.Inspected) -> None:
        self._request().inspected.append(inspected)

    def drain(self) -> None:
        """Start nothing more. Inputs that are running may finish."""
        self._draining = self._request().drain = True
        for batch in list(self.batches.values()):
            self._hand_back(batch)
        for workers in self._workers:
            for tape in list(workers.queue.tapes):
                tape.cut = True

    def _hand_back(self, batch: Batch) -> None:
        runs = _claim_all(batch)
        if runs:
            keys, change_seqs = [batch.keys[run] for run in runs], [batch.change_seqs[run] for run in runs]
            self._request().results.add(
                lease=batch.work.lease, keys=keys, change_seqs=change_seqs, counts=[0] * len(runs)
            )
            batch.open -= len(runs)
            self._close_if_over(batch)

    def cancel(self) -> None:
        """The stream has ended, and every lease with it."""
        for batch in self.batches.values():
            _claim_all(batch)
        self.batches.clear()
        for tape in self._slow.values():
            tape.cancel()
        for workers in self._workers:
            workers.queue.batches.clear()
            for tape in list(workers.queue.tapes):
                tape.cancel()


def _claim_all(batch: Batch) -> list[int]:
    runs = []
    try:
        while True:
            runs.append(batch.unclaimed.popleft())
    except IndexError:
        return runs


def _to_json(loaded: Loaded) -> bytes:
    return loaded.journal.to_json() if isinstance(loaded.journal, Journal) else b"null"


def _fold(served: Served, inspect: pb.Inspect, logs: Logs, states: list[bytes]) -> pb.Inspected:
    try:
        for index in inspect.fresh:
            key = inspect.keys[index]
            states[index] = _to_json(served.restore(key, logs.pop(key, []), inspect.change_seqs[index]))
    except TasukiError as error:
        return pb.Inspected(id=inspect.id, error=common_pb2.Error(code=error.code, message=error.message))
    return pb.Inspected(id=inspect.id, states=states)
