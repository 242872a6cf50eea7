"""What happened in a run, as user code, clients and the disk saw it. Times are steps of the clock."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec

from tasuki_controller.core import keys, records
from tasuki_controller.core.store import Batch
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.network import Link

# A node, and the uid of one of its inputs. Each copy that `cells_for` makes has a uid of its own.
Visit = tuple[str, str]


class Violation(Exception):
    """A promise was broken."""


def require(condition: object, promise: str, *evidence: object) -> None:
    if not condition:
        raise Violation("\n    ".join([promise, *(f"{each!r:.1500}" for each in evidence)]))


class _Named(msgspec.Struct):
    uid: str = ""
    payload: "_Named | None" = None


def uid_of(body: bytes) -> str:
    """A firing goes by the uid in its payload."""
    named = msgspec.json.decode(body, type=_Named)
    return (named.payload or named).uid


def copy_uid(uid: str, key: str | None) -> str:
    return uid if key is None else f"{uid}@{key}"


@dataclass(slots=True, eq=False)
class Execution:
    """One call of a handler, or of `cells_for`."""

    id: int
    ms: int
    lease: int
    key: str
    attempt: int
    idempotency_key: str
    # The execution that emitted its input, or zero.
    cause: int
    # The state that it was given, and what it added.
    saw: list[int]
    changes: list[int] = field(default_factory=list)
    # Ports and values.
    emitted: list[tuple[str, bytes]] = field(default_factory=list)
    deletes: bool = False
    raised: bool = False
    hung: bool = False
    killed: bool = False
    # When the controller first heard about its run.
    reported_step: int | None = None


@dataclass(slots=True)
class Expiry:
    """The deletion of a Cell that no handler asked for."""

    ms: int
    # No later lease had been granted.
    lease: int


@dataclass(slots=True)
class Letter:
    id: int
    step: int
    record: records.DeadLetter
    kept: bool = True


@dataclass(slots=True, eq=False)
class Operation:
    """A send, a batch of sends or a call."""

    sender: str
    bodies: list[bytes]
    # One per body; empty for none.
    ids: list[str]
    # None for a send.
    output: str | None = None
    # The error that it was built to get.
    doomed: str = ""
    resolved_step: int | None = None
    resolved_ms: int = 0
    error: str = ""
    answer: list[bytes] | None = None


@dataclass(slots=True)
class StateRead:
    asked_step: int
    node: str
    # None if every Cell was read.
    key: str | None
    states: dict[str, list[int]]


class History:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Faults injected and rare paths reached.
        self.counts: Counter[str] = Counter()
        self.operations: list[Operation] = []
        self.executions: defaultdict[Visit, list[Execution]] = defaultdict(list)
        self.unreported: defaultdict[tuple[int, str], list[Execution]] = defaultdict(list)
        # When each lease on an input was granted, and the stream that it was for.
        self.dispatches: defaultdict[Visit, list[tuple[int, Link]]] = defaultdict(list)
        self.letters: defaultdict[Visit, list[Letter]] = defaultdict(list)
        self._letters_by_key: dict[bytes, Letter] = {}
        # By node and key; and those that will count if their batch becomes durable.
        self.expiries: dict[tuple[str, str], list[Expiry]] = {}
        self.unsynced_expiries: list[tuple[Batch, tuple[str, str], Expiry]] = []
        # Ids of dead letters that an operator asked to drop.
        self.dropped: set[int] = set()
        # When each was asked for and answered.
        self.drains: list[tuple[int, int]] = []
        self.state_reads: list[StateRead] = []
        # By output, then offset: the key and the value.
        self.outputs: defaultdict[str, dict[int, tuple[str | None, bytes]]] = defaultdict(dict)
        # When a client first saw an effect of each execution.
        self.witnessed: dict[int, int] = {}

    def note_durable(self, batch: Batch) -> None:
        """Dead letters can come and go between two listings, so they are watched on the disk."""
        for written, cell, expiry in self.unsynced_expiries:
            if written is batch:
                self.expiries.setdefault(cell, []).append(expiry)
                self.counts["path: idle Cell deleted"] += 1
        for key, data in batch.writes.items():
            if not key.startswith(keys.DEAD_LETTER):
                continue
            if data is None:
                self._letters_by_key[key].kept = False
                continue
            require(key not in self._letters_by_key, "a dead letter's id is used once", key)
            record = records.decode(records.DeadLetter, data)
            letter = self._letters_by_key[key] = Letter(keys.last_number(key), self._clock.step, record)
            uid = copy_uid(uid_of(record.body), record.key if record.routed else None)
            self.letters[record.node, uid].append(letter)
            self.counts[f"path: dead letter {record.code}"] += 1
