"""Each task, commit, entry and signal as it became durable. They may be gone by the end, so the disk is watched."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec.structs import replace

from tasuki_controller.core import keys, records, task_records
from tasuki_controller.core.machine import Event, Turn
from tasuki_controller.core.store import Batch
from tasuki_controller.core.task_records import Status, TaskRecord
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.tasks.deeds import Commit, Deeds

_CAUSE = re.compile(rb'"cause":(\d+)')
# Where a part's letter is in its key.
_LETTER = slice(9, 10)


@dataclass(frozen=True, slots=True, order=True)
class When:
    batch: int
    # The controller's time in that turn, and the step of the clock at which it became durable.
    ms: int
    step: int


@dataclass(slots=True, eq=False)
class Life:
    """One task, from its start to its expiry."""

    uid: str
    kind: str
    record: TaskRecord
    first_version: int
    owner: "Life | None"
    born: When
    marked: When | None = None
    decided: When | None = None
    ended: When | None = None
    deleted: When | None = None
    # Its result, or its error's data.
    value: Any = None
    commits: list[Commit] = field(default_factory=list)
    children: list["Life"] = field(default_factory=list)
    # By the number of the commit that parked it.
    wakings: dict[int, When] = field(default_factory=dict)
    # By key, the number of each signal in its buffer.
    buffer: dict[bytes, int] = field(default_factory=dict)

    @property
    def nexts(self) -> list[Commit]:
        return [commit for commit in self.commits if commit.next]

    def __repr__(self) -> str:
        return f"{self.uid} {self.record}"


class Ledger:
    def __init__(self, system: System, deeds: Deeds) -> None:
        self._system, self._deeds, self._disk = system, deeds, system.controller.disk
        # By uid, by number, and those that are kept by id.
        self.lives: dict[str, Life] = {}
        self._numbered: dict[int, Life] = {}
        self.kept: dict[str, Life] = {}
        # When each became durable, and the tasks that the ids in it then stood for.
        self.committed: dict[int, When] = {}
        self.named: dict[int, dict[str, Life]] = {}
        # The data of the entries, by the number of their conversation.
        self.logs: defaultdict[int, list[Any]] = defaultdict(list)
        # By a signal's number: the task that it reached, and how many waits it has ended.
        self.reached: dict[int, Life] = {}
        self.taken: Counter[int] = Counter()
        self._turns: dict[int, tuple[Batch, int]] = {}
        self._kinds: dict[int, str] = {}
        self._new: list[Commit] = []
        system.controller.observers.append(self._note_turn)
        self._disk.observers.append(self._note_durable)

    def _note_turn(self, events: list[Event], turn: Turn) -> None:
        assert self._system.controller.core is not None
        world = self._system.controller.core.world
        self._kinds |= {id: kind.name for id, kind in world.kinds_by_id.items()}
        if turn.batch:
            self._turns[id(turn.batch)] = turn.batch, world.now_ms

    def _note_durable(self, batch: Batch) -> None:
        self._now = When(self._disk.synced, self._turns.pop(id(batch))[1], self._system.clock.step)
        tables: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)
        for key, data in sorted(batch.writes.items()):
            tables[key[:1]][key] = data or b""
        for key, data in tables[keys.CONVERSATION_PART].items():
            if data and key[_LETTER] == task_records.ENTRY:
                self._note_entry(key, records.decode(task_records.Entry, data))
        for data in tables[keys.OUTPUT_SEGMENT].values():
            for number in _CAUSE.findall(data):
                self._note_commit(int(number))
        written = [records.decode(TaskRecord, data) for data in tables[keys.TASK].values() if data]
        for record in sorted(written, key=lambda record: record.number):
            self._note_task(record)
        for key, data in tables[keys.TASK_PART].items():
            if key[_LETTER] == task_records.SIGNAL:
                self._note_buffered(key, data)
        while self._new:
            commit = self._new.pop()
            ids = [*commit.on, *commit.aborts, *commit.starts.values(), *(sent.target for sent in commit.signals)]
            self.named[commit.number] = {id: self.kept[id] for id in ids if id in self.kept}
        for key, data in tables[keys.TASK].items():
            if not data:
                self.kept.pop(key[1:].decode()).deleted = self._now

    def _value(self, record: TaskRecord, letter: bytes, stowed: bytes | None) -> Any:
        if stowed is None:
            key = keys.part(keys.TASK_PART, record.number, letter)
            require(key in self._disk.durable, "a large value is kept with its task", record, letter)
            stowed = records.decode(records.Blob, self._disk.durable[key]).data
        return msgspec.json.decode(stowed or b"null")

    def _note_commit(self, number: int) -> None:
        if number not in self.committed:
            commit, self.committed[number] = self._deeds.commits[number], self._now
            self._new.append(commit)
            if commit.visit:
                self.lives[commit.visit.uid].commits.append(commit)

    def _note_entry(self, key: bytes, entry: task_records.Entry) -> None:
        log, data = self.logs[int.from_bytes(key[1:9])], msgspec.json.decode(entry.value)
        require(keys.last_number(key) == len(log), "entries are only added, at the end", key, entry)
        log.append(data)
        if entry.task_id:
            self._note_commit(data[0])

    def _note_task(self, record: TaskRecord) -> None:
        life = self.kept.get(record.id) or self._begin(record)
        was, life.record = life.record, record
        require(was.number == record.number, "an id stands for one task while that is kept", was, record)
        require(was.abort <= record.abort and was.version <= record.version, "a task never goes back", was, record)
        if life.decided:
            is_same = (was.ending, was.status) == (record.ending, record.status)
            is_ending = not life.ended and record.ending and was.ending == replace(record.ending, token=0, at_ms=0)
            require(is_same or is_ending, "a task has one outcome", was, record)
        elif (checkpoint := self._value(record, task_records.CHECKPOINT, record.checkpoint)) and checkpoint["by"]:
            self._note_commit(checkpoint["by"])
        if record.ending and not life.decided:
            life.decided, life.value = self._now, self._value(record, task_records.ENDING_VALUE, record.ending.value)
            if isinstance(life.value, dict):
                self._note_commit(life.value["by"])
        if record.abort and not life.marked:
            life.marked = self._now
        if record.status > Status.COMPLETING and not life.ended:
            life.ended = self._now
        if (wait := record.wait) and wait.woken and (parked := life.nexts[-1].number) not in life.wakings:
            life.wakings[parked] = self._now
            if wait.signal is not None:
                number = self._value(record, task_records.WAIT_VALUE, wait.value)["number"]
                self.taken[number] += 1
                self.reached[number] = life
            elif wait.timed_out:
                held = [key for key in life.buffer if key[18:].decode() in life.nexts[-1].on]
                require(not held, "a wait does not time out while its signal is there", life, held)

    def _begin(self, record: TaskRecord) -> Life:
        uid = self._value(record, task_records.INPUT, record.input).get("uid") or record.id
        require(uid not in self.lives, "a task is started once", record)
        owner = self._numbered.get(record.owner_number)
        life = Life(uid, self._kinds[record.kind], record, record.version, owner, self._now)
        self.lives[uid] = self._numbered[record.number] = self.kept[record.id] = life
        if owner:
            owner.children.append(life)
        return life

    def _note_buffered(self, key: bytes, data: bytes) -> None:
        life = self._numbered[int.from_bytes(key[1:9])]
        if key in life.buffer:
            number = life.buffer.pop(key)
            require(self.taken[number] or life.decided, "a signal is kept until it is taken", life, number)
        if data:
            number = msgspec.json.decode(records.decode(task_records.Signal, data).payload)["number"]
            require(number not in self.reached, "a signal arrives once", life, number)
            life.buffer[key], self.reached[number] = number, life
