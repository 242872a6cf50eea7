"""Event time with no batches, hosts or faults: each accepted input goes through the whole graph before the next."""

from collections import defaultdict
from dataclasses import dataclass
from zlib import crc32

from tasuki_controller.core.records import ALWAYS
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.timed.ledger import Ledger
from tasuki_testkit.simulator.timed.tasklets import Event, TimedStage


@dataclass(frozen=True, slots=True)
class Step:
    uid: str
    is_late: bool
    # The index of the accepted input or advance that caused it.
    root: int


@dataclass(frozen=True, slots=True)
class _Value:
    event: Event
    # The watermark that it was emitted under, and the Cell that emitted it.
    place: tuple[int, int, int] = ALWAYS, 0, 0


class Model:
    """Which items are dead letters is taken from the ledger. Other checks judge that."""

    def __init__(self, scenario: Scenario, stage: TimedStage, ledger: Ledger, node_ids: dict[str, int]) -> None:
        self._stage, self._lateness_ms, self._node_ids = stage, stage.plan.lateness_ms, node_ids
        self._nodes = scenario.nodes
        self._unrouted = {(each.node, each.uid) for each in ledger.settled if each.key is None}
        self._dead = {(each.node, each.uid) for each in ledger.settled if each.code}
        self.steps: defaultdict[tuple[str, str], list[Step]] = defaultdict(list)
        self.watermarks = dict.fromkeys(scenario.nodes, ALWAYS)
        # By node, then by key and name.
        self._timers: dict[str, dict[tuple[str, str], Event]] = {name: {} for name in scenario.nodes}
        for self._root, accepted in enumerate(ledger.accepted):
            self._emitted: dict[str, list[_Value]] = {name: [] for name in scenario.nodes}
            timed: dict[str, int] = {}
            for name, node in scenario.nodes.items():
                values = [value for feeder, _ in node.after for value in self._emitted[feeder]]
                if not node.after and isinstance(accepted.what, Event):
                    values = [_Value(accepted.what)]
                values = [value for value in values if (name, value.event.uid) not in self._unrouted]
                incoming = [timed[feeder] for feeder, _ in node.after if feeder in timed]
                if name not in self._lateness_ms:
                    for value in values:
                        self._run(name, self._key(name, value.event), value.event, value.place[0])
                    if incoming:
                        timed[name] = min(incoming)
                    continue
                self._take(name, values, min(incoming, default=None), accepted.what)
                timed[name] = self.watermarks[name]

    def _key(self, node: str, event: Event) -> str:
        return event.key if self._nodes[node].keyed else ""

    def _take(self, node: str, values: list[_Value], incoming_ms: int | None, what: Event | int) -> None:
        for value in sorted(values, key=lambda value: value.place):
            event = value.event
            if incoming_ms is None:
                self._advance(node, event.ms - self._lateness_ms[node])
            else:
                self._advance(node, min(value.place[0], incoming_ms))
            watermark_ms = self.watermarks[node]
            self._run(node, self._key(node, event), event, watermark_ms, is_late=event.ms < watermark_ms)
            self._advance(node, ALWAYS)
        if incoming_ms is not None:
            self._advance(node, incoming_ms)
        elif isinstance(what, int):
            self._advance(node, what)

    def _advance(self, node: str, to_ms: int) -> None:
        timers, to_ms = self._timers[node], max(to_ms, self.watermarks[node])
        while due := [(payload.ms, name, key) for (key, name), payload in timers.items() if payload.ms <= to_ms]:
            at_ms, name, key = min(due)
            self.watermarks[node] = max(self.watermarks[node], at_ms - 1)
            self._run(node, key, timers.pop((key, name)), self.watermarks[node])
        self.watermarks[node] = to_ms

    def _run(self, node: str, key: str, item: Event, watermark_ms: int, *, is_late: bool = False) -> None:
        self.steps[node, key].append(Step(item.uid, is_late, self._root))
        if (node, item.uid) in self._dead:
            return
        moves, timers = self._stage.moves(node, item), self._timers[node]
        place = watermark_ms, self._node_ids[node], crc32(key.encode())
        self._emitted[node] += [_Value(event, place) for event in moves.emits]
        for op in moves.ops:
            timers.pop((key, op.name), None)
            if op.kind == "event":
                timers[key, op.name] = op.payload
        if moves.deletes:
            for own in [each for each in timers if each[0] == key]:
                del timers[own]
