"""The host's side of one stream, without I/O: takes the controller's messages and says what to answer.

All but `WorkQueue` belongs to the I/O loop. When the stream ends, the attachment is cancelled and thrown away.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Protocol

from tasuki.definition import Definition
from tasuki_host import history
from tasuki_host.batch import Batch, Logs, Served
from tasuki_host.cache import Budget
from tasuki_host.journals import Entry
from tasuki_host.outgoing import Outgoing
from tasuki_host.tape import Tape
from tasuki_host.tasks.desk import Desk
from tasuki_host.traced_tape import TracedTape
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.wire import from_wire, to_wire

# A run that lasts this long reports what it has, and hands the rest back.
SLOW_SECONDS = 0.025
PULSE_SECONDS = 0.5


class WorkQueue:
    """One tasklet's batches, from which workers on any thread take tapes."""

    def __init__(self) -> None:
        self.batches: deque[Batch] = deque()
        # Those being written, or written and not yet reported.
        self.tapes: dict[Tape, None] = {}

    def waiting_runs(self) -> int:
        return sum([len(batch.unclaimed) for batch in tuple(self.batches)])

    def next_tape(self) -> Tape | None:
        for batch in tuple(self.batches):
            if batch.unclaimed:
                tape = TracedTape(batch) if batch.is_traced else Tape(batch)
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
        budget: Budget,
        message_bytes: int = limits.BATCH_BYTES,
        desk: Desk | None = None,
        shard: int = 0,
    ) -> None:
        """There are workers for each definition: the registered ones, then their routers. They and the budget
        are shared with the attachments of other shards.

        `offload` runs slow work away from the loop, and gives the result to `inspected`.
        """
        self._definitions, self._workers, self._offload = definitions, workers, offload
        self._budget, self._desk, self._shard = budget, desk, shard
        self.store_id = ""
        self._served: dict[int, Served] = {}
        self._logs: dict[int, Logs] = {}
        self.batches: dict[int, Batch] = {}
        # Tapes whose run has been reported as slow, by lease and key.
        self._slow: dict[tuple[int, str], Tape] = {}
        self._draining = False
        self._outgoing = Outgoing(message_bytes)
        self._spoke_at = 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self.batches or (self._desk and self._desk.reservations))

    @property
    def has_news(self) -> bool:
        return bool(self._outgoing)

    def take(self, now: float) -> pb.AttachRequest | None:
        """The next message to send."""
        if self._desk:
            self._desk.adopt(threads_too=False)
        request = self._outgoing.take()
        if request is not None:
            self._spoke_at = now
        return request

    def receive(self, response: pb.AttachResponse) -> None:
        if response.HasField("error"):
            raise from_wire(response.error)
        if response.HasField("welcome"):
            self.store_id = response.welcome.store_id
        for assign in response.assigns[:]:
            name = f"node {assign.node_name!r} of relay {assign.relay_name!r}"
            definition = self._definitions[assign.handler]
            definition = definition.router if assign.router and definition.router else definition
            if replaced := self._served.get(assign.node):
                self._budget.remove(replaced.cache)
            served = self._served[assign.node] = Served(self._definitions.index(definition), definition, name)
            served.relay, served.node, served.is_router = assign.relay_name, assign.node_name, assign.router
            self._budget.add(served.cache)
        for revoke in response.revokes[:]:
            if tape := self._slow.pop((revoke.lease, revoke.key), None):
                tape.cancel()
                tape.batch.open -= 1
                self._close_if_over(tape.batch)
        for restore in response.restores[:]:
            logs = self._logs.setdefault(restore.token, {})
            entries = map(Entry, restore.kinds, restore.schema_versions, restore.change_seqs, restore.records)
            for key, entry in zip(restore.keys, entries, strict=True):
                logs.setdefault(key, []).append(entry)
        for inspect in response.inspects[:]:
            self._inspect(inspect)
        if self._desk:
            self._desk.receive(response, self.store_id, self._outgoing)
        if len(siblings := list(map(self._start, response.work[:]))) > 1:
            leases = [batch.work.lease for batch in siblings]
            for batch in siblings:
                batch.siblings = leases

    def _start(self, work: pb.Work) -> Batch:
        served = self._served[work.node]
        before = served.cache.size
        logs = self._logs.pop(work.lease, {})
        batch = self.batches[work.lease] = Batch(work, served, logs, self.store_id, self._shard)
        self._budget.size -= before - served.cache.size
        if self._draining:
            self._hand_back(batch)
            return batch
        workers = self._workers[served.handler]
        while workers.queue.batches and not workers.queue.batches[0].unclaimed:
            workers.queue.batches.popleft()
        workers.queue.batches.append(batch)
        workers.wake()
        return batch

    def expects_more(self, tape: Tape) -> bool:
        """Whether other work that came in the tape's message is about to finish, and should share its answer."""
        own = tape.batch.work.lease
        return any(lease != own and lease in self.batches for lease in tape.batch.siblings)

    def finished(self, tape: Tape) -> None:
        batch = tape.batch
        self._workers[batch.served.handler].queue.tapes.pop(tape, None)
        if tape.cancelled or self.batches.get(batch.work.lease) is not batch:
            return
        if tape.slow:
            assert tape.seen[0] is not None
            del self._slow[batch.work.lease, batch.keys[tape.seen[0]]]
        self._report(tape)
        self._close_if_over(batch)

    def _close_if_over(self, batch: Batch) -> None:
        if batch.open:
            return
        self.batches.pop(batch.work.lease, None)
        queued = self._workers[batch.served.handler].queue.batches
        if batch in queued:
            queued.remove(batch)

    def _report(self, tape: Tape, slow_run: int | None = None) -> None:
        cache = tape.batch.served.cache
        before = cache.size
        tape.report(self._outgoing, slow_run)
        self._budget.size += cache.size - before
        self._budget.enforce()

    def tick(self, now: float) -> bool:
        """Call every `PULSE_SECONDS`. Returns whether a run is not yet known to be slow; if so, call again soon."""
        for batch in self.batches.values():
            batch.siblings = []
        for workers in self._workers:
            for tape in list(workers.queue.tapes):
                if self.batches.get(tape.batch.work.lease) is tape.batch:
                    self._watch(tape, now)
                if tape.slow or tape.cancelled:
                    workers.queue.tapes.pop(tape, None)
        if now - self._spoke_at > PULSE_SECONDS:
            self._outgoing.message()
        is_adopting = self._desk is not None and self._desk.adopt(threads_too=True)
        return is_adopting or sum(batch.open for batch in self.batches.values()) > len(self._slow)

    def _watch(self, tape: Tape, now: float) -> None:
        run = tape.run
        if run != tape.seen[0]:
            tape.seen = run, now
        is_slow = run is not None and now - tape.seen[1] >= SLOW_SECONDS
        self._report(tape, run if is_slow else None)
        if tape.slow and run is not None:
            self._slow[tape.batch.work.lease, tape.batch.keys[run]] = tape
        self._close_if_over(tape.batch)

    def _inspect(self, inspect: pb.Inspect) -> None:
        served, fresh = self._served[inspect.node], set(inspect.fresh)
        states = [b""] * len(inspect.keys)
        for index, (key, change_seq) in enumerate(zip(inspect.keys[:], inspect.change_seqs[:], strict=True)):
            loaded = None if index in fresh else served.cache.states.get(key)
            if loaded and loaded.change_seq == change_seq:
                # A state that has no JSON form is asked for again, and `_fold` then says why.
                try:
                    states[index] = loaded.journal.to_json()
                except TasukiError:
                    continue
        if fresh:
            self._offload(partial(_fold, served, inspect, self._logs.pop(inspect.id, {}), states))
        else:
            self.inspected(pb.Inspected(id=inspect.id, states=states))

    def inspected(self, inspected: pb.Inspected) -> None:
        self._outgoing.add_inspected(inspected)

    def drain(self) -> None:
        """Start nothing more. Inputs that are running may finish."""
        self._draining = self._outgoing.message().drain = True
        if self._desk:
            self._desk.drain()
        for batch in list(self.batches.values()):
            self._hand_back(batch)
        for workers in self._workers:
            for tape in list(workers.queue.tapes):
                tape.cut = True

    def _hand_back(self, batch: Batch) -> None:
        runs = _claim_all(batch)
        if runs:
            keys, change_seqs = [batch.keys[run] for run in runs], [batch.change_seqs[run] for run in runs]
            self._outgoing.message(sum(map(len, keys))).results.add(
                lease=batch.work.lease, keys=keys, change_seqs=change_seqs, counts=[0] * len(runs)
            )
            batch.open -= len(runs)
            self._close_if_over(batch)

    def cancel(self) -> None:
        """The stream has ended, and every lease with it."""
        if self._desk:
            self._desk.cancel()
        for batch in self.batches.values():
            _claim_all(batch)
        self.batches.clear()
        while self._served:
            self._budget.remove(self._served.popitem()[1].cache)
        for tape in self._slow.values():
            tape.cancel()
        for workers in self._workers:
            for batch in [batch for batch in workers.queue.batches if batch.shard == self._shard]:
                workers.queue.batches.remove(batch)
            for tape in list(workers.queue.tapes):
                if tape.batch.shard == self._shard:
                    tape.cancel()


def _claim_all(batch: Batch) -> list[int]:
    runs = []
    try:
        while True:
            runs.append(batch.unclaimed.popleft())
    except IndexError:
        return runs


def _fold(served: Served, inspect: pb.Inspect, logs: Logs, states: list[bytes]) -> pb.Inspected:
    changes: list[bytes] = []
    try:
        for index in inspect.fresh:
            key = inspect.keys[index]
            log, change_seq = logs.pop(key, []), inspect.change_seqs[index]
            if inspect.HasField("history"):
                log, changes = history.up_to(served.definition, log, change_seq, inspect.history)
            loaded = served.restore(key, log, change_seq)
            states[index] = loaded.journal.to_json()
            loaded.discard()
    except TasukiError as error:
        return pb.Inspected(id=inspect.id, error=to_wire(error))
    return pb.Inspected(id=inspect.id, states=states, changes=changes)
