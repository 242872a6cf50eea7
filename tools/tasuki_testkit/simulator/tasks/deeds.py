"""What user code and clients saw and asked for. Handlers, commits and signals share one series of numbers."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from tasuki.tasks.records import Outcome, Signal


class Woke(NamedTuple):
    results: list[Outcome]
    signal: Signal | None
    timed_out: bool


@dataclass(slots=True, eq=False)
class Visit:
    """One call of a phase or of an abort handler."""

    number: int
    lease: int
    # Of the task. Unlike its id, this is never used again.
    uid: str
    step: int
    is_abort: bool
    # The commit that made its checkpoint, or zero.
    after: int
    version: int
    migrations: int
    key: str
    interrupted_key: str | None
    woke: Woke
    # Those that it was given, and those that it asked for.
    memos: dict[str, Any]
    memoized: dict[str, Any] = field(default_factory=dict)
    trouble: str = ""


@dataclass(frozen=True, slots=True)
class Sent:
    """A signal. Its payload has its number."""

    number: int
    target: str
    name: str
    dedupe_id: str | None


@dataclass(slots=True, eq=False)
class Commit:
    """One run of a commit function, or of a Cell's handler. All that it makes carries its number."""

    number: int
    visit: Visit | None = None
    # The uid of the Cell's input.
    source: str = ""
    # Of the task that the Cell starts.
    kind: str = ""
    # The name of a method of `Next`, or a wait's policy.
    next: str = ""
    on: list[str] = field(default_factory=list)
    limit_ms: int | None = None
    # By uid, the id of each task that it starts.
    starts: dict[str, str] = field(default_factory=dict)
    signals: list[Sent] = field(default_factory=list)
    aborts: list[str] = field(default_factory=list)
    # By uid, the relay that each input is for.
    inputs: dict[str, str] = field(default_factory=dict)
    entries: int = 0
    reads: dict[str, int | None] = field(default_factory=dict)
    writes: dict[str, int | None] = field(default_factory=dict)
    # It must be refused; or it may be, as it names tasks that are not its own.
    is_doomed: bool = False
    is_risky: bool = False
    refusal: str = ""

    @property
    def order(self) -> tuple[int, int]:
        return self.visit.lease if self.visit else 0, self.number


class Deeds:
    def __init__(self) -> None:
        self.numbers = count(1)
        self.visits: defaultdict[str, list[Visit]] = defaultdict(list)
        self.commits: dict[int, Commit] = {}
        # The data of each listing of a conversation's entries.
        self.listings: list[list[Any]] = []

        # By uid, whether a client's start was accepted.
        self.starts: dict[str, bool] = {}
        # With whether the task took it.
        self.signals: dict[Sent, bool] = {}
        self.sends: list[str] = []
        # By number, the offset that each of the clients' entries got.
        self.appends: dict[int, int] = {}
        self.outcomes: list[Outcome] = []
        # Ids of tasks, and conversations with whether that was with `background`.
        self.aborts: Counter[str | tuple[str, bool]] = Counter()
        # The conversation, whether with `background`, and the steps at which it was asked for and answered.
        self.idle_waits: list[tuple[str, bool, int, int]] = []

    def commit(self, visit: Visit | None, source: str = "") -> Commit:
        number = next(self.numbers)
        commit = self.commits[number] = Commit(number, visit, source)
        return commit
