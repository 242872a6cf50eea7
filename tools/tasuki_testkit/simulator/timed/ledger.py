"""What became durable, in order: the inputs and advances that were accepted, and each item that settled."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

import msgspec

from tasuki_controller.core import keys, machine, records
from tasuki_controller.core.model import World
from tasuki_controller.core.store import Batch
from tasuki_proto.v1 import client_pb2
from tasuki_testkit.simulator.history import Execution, copy_uid, uid_of
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.timed.tasklets import Attempt, Event, TimedStage

# The controller decides these without a result.
UNREPORTED = "handler.timeout", "host.died"


@dataclass(frozen=True, slots=True)
class Accepted:
    ms: int
    # An input, or the time of an advance.
    what: Event | int


@dataclass(frozen=True, slots=True)
class Settled:
    """An item that committed, or that became a dead letter with the error `code`."""

    node: str
    # None at a router.
    key: str | None
    uid: str
    ms: int
    code: str
    # The last attempt, if its result was the cause.
    attempt: Attempt | None
    # Inputs and advances accepted by then.
    accepted: int

    def __repr__(self) -> str:
        return f"{self.node}/{self.key} {self.uid} {self.code}".strip()


class Ledger:
    def __init__(self, system: System, stage: TimedStage) -> None:
        self._system, self._stage = system, stage
        self.accepted: list[Accepted] = []
        self.settled: list[Settled] = []
        # For each drain: how much was accepted when it was asked for, and how much had settled when it returned.
        self.drains: list[tuple[int, int]] = []
        self._logged = 0
        self._arrivals: list[Accepted] = []
        self._unsynced: list[tuple[Batch, int, list[Accepted]]] = []
        system.controller.feed = self._feed
        system.controller.observers.append(self._note_turn)
        system.controller.disk.observers.append(self._note_durable)

    def _feed(self, world: World, events: list[machine.Event]) -> Iterator[machine.Event]:
        """Looks between a turn's events, to place each advance among the inputs."""
        for event in events:
            if isinstance(event[1], client_pb2.SessionRequest):
                bodies = world.relays[RELAY].roots[0].inbox.incoming.bodies
                before = len(bodies)
                yield event
                self._arrivals += [Accepted(world.now_ms, msgspec.json.decode(b, type=Event)) for b in bodies[before:]]
            else:
                yield event
                if isinstance(event[1], client_pb2.AdvanceRequest):
                    self._arrivals.append(Accepted(world.now_ms, event[1].to_ms))

    def _note_turn(self, events: list[machine.Event], turn: machine.Turn) -> None:
        if turn.batch:
            self._unsynced.append((turn.batch, self._system.clock.epoch_ms, self._arrivals))
        self._arrivals = []

    def _note_durable(self, batch: Batch) -> None:
        # Those before it were lost in a crash.
        while self._unsynced[0][0] is not batch:
            del self._unsynced[0]
        _, ms, arrivals = self._unsynced.pop(0)
        self.accepted += arrivals
        found: list[Settled] = []
        for key, data in sorted(batch.writes.items()):
            if data is not None and key.startswith(keys.OUTPUT_SEGMENT):
                values, end = records.decode(records.OutputSegment, data).values, keys.last_number(key)
                found += [self._commit(int(value), ms) for value in values[len(values) - end + self._logged :]]
                self._logged = end
            elif data is not None and key.startswith(keys.DEAD_LETTER):
                found.append(self._letter(records.decode(records.DeadLetter, data), ms))
        self.settled += sorted(found, key=lambda each: each.attempt.execution.id if each.attempt else inf)

    def _commit(self, id: int, ms: int) -> Settled:
        attempt = self._stage.attempts[id]
        return Settled(attempt.node, attempt.execution.key, attempt.item.uid, ms, "", attempt, len(self.accepted))

    def _letter(self, letter: records.DeadLetter, ms: int) -> Settled:
        uid, key, attempt = uid_of(letter.body), letter.key, None
        if not self._system.scenario.nodes[letter.node].keyed:
            # Only what has passed the router has an event time.
            key = "" if letter.is_firing or letter.event_ms or letter.node not in self._stage.plan.lateness_ms else None
        if key is not None and letter.code not in UNREPORTED:
            tries = self.executions(letter.node, key, uid)
            attempt = self._stage.attempts[max(tries, key=lambda each: (each.lease, each.id)).id] if tries else None
        return Settled(letter.node, key, uid, ms, letter.code, attempt, len(self.accepted))

    def executions(self, node: str, key: str | None, uid: str) -> list[Execution]:
        name = f"{uid}#" if key is None else copy_uid(uid, key if self._system.scenario.nodes[node].routed else None)
        return self._system.history.executions.get((node, name), [])

    def by_cell(self) -> dict[tuple[str, str], list[Settled]]:
        cells: dict[tuple[str, str], list[Settled]] = {}
        for each in self.settled:
            if each.key is not None:
                cells.setdefault((each.node, each.key), []).append(each)
        return cells
