"""The plain model: from what clients sent and handlers did, what must have been committed.

It rests on one rule. A newer lease on an input ends every older one, so the execution that commits is the one under
the highest lease. States, outputs and answers all follow from that, and `checks` compares them with what was seen.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec

from tasuki_testkit.simulator.history import Execution, History, Letter, Operation, copy_uid, require, uid_of
from tasuki_testkit.simulator.scenario import NodePlan, Scenario
from tasuki_testkit.simulator.tasklets import keys_of

CONFLICT = "input.id_conflict"


@dataclass(slots=True, eq=False)
class Arrival:
    """One input at one node, or at its router."""

    node: NodePlan
    uid: str
    # None if it has no usable key, or is at a router.
    key: str | None
    decodable: bool
    cause: int
    # A client or a Cell, and the input's place among all that it sent. None if two clients raced to send it.
    sender: object
    place: tuple[int, ...]
    # By lease.
    executions: list[Execution]
    letters: list[Letter]
    at_router: bool
    # Its `cells_for` names a key outside `cell_keys`.
    strays: bool
    committed: Execution | None = None
    children: list["Arrival"] = field(default_factory=list)


class Model:
    def __init__(self, scenario: Scenario, history: History) -> None:
        self.scenario, self.history = scenario, history
        self.arrivals: list[Arrival] = []
        # By uid, an accepted input's arrivals at the first nodes.
        self.roots: dict[str, list[Arrival]] = {}
        senders: defaultdict[bytes, set[str]] = defaultdict(set)
        for operation in history.operations:
            for body in _accepted(operation):
                senders[body].add(operation.sender)
        for place, (body, names) in enumerate(senders.items()):
            sender = min(names) if len(names) == 1 else None
            first = [node for node in scenario.nodes.values() if not node.after]
            self.roots[uid_of(body)] = [self._arrive(node, body, sender, (place,)) for node in first]

        # By node and key, in the order committed.
        self.cells: defaultdict[tuple[str, str], list[tuple[Arrival, Execution]]] = defaultdict(list)
        commits = [
            (arrival, arrival.committed) for arrival in self.arrivals if arrival.committed and not arrival.at_router
        ]
        for arrival, execution in sorted(commits, key=lambda commit: _order(commit[1])):
            self.cells[arrival.node.name, execution.key].append((arrival, execution))

    def _arrive(
        self, node: NodePlan, body: bytes, sender: object, place: tuple[int, ...], routed_to: str | None = None
    ) -> Arrival:
        item = msgspec.json.decode(body)
        visit = node.name, copy_uid(item["uid"], routed_to)
        at_router = node.routed and routed_to is None
        keys = dict.fromkeys(keys_of(item.get("key", ""), item.get("also", [])) if at_router else ())
        arrival = Arrival(
            node=node,
            uid=visit[1],
            key=routed_to if node.routed else item.get("key") if node.keyed else "",
            decodable=item.get("padding") != [],
            cause=item.get("cause", 0),
            sender=sender if node.concurrency == 1 else None,
            place=place,
            executions=sorted(self.history.executions.get(visit, ()), key=_order),
            letters=self.history.letters.get(visit, []),
            at_router=at_router,
            strays=bool(node.cell_keys) and any(key not in node.cell_keys for key in keys),
        )
        self.arrivals.append(arrival)
        require(all(letter.record.body == body for letter in arrival.letters), "a dead letter keeps its input", arrival)
        if self._ended_as_letter(arrival):
            return arrival
        require(arrival.executions, "an accepted input is applied or is a dead letter", arrival)
        arrival.committed = execution = arrival.executions[-1]
        require(not (execution.raised or execution.killed), "an input that failed is retried or kept", arrival)
        require(not arrival.strays, "a key outside cell_keys makes a dead letter", arrival)
        for key in keys:
            arrival.children.append(self._arrive(node, body, None if arrival.letters else sender, place, key))
        emitter = (node.name, execution.key) if node.concurrency == 1 else None
        for index, (port, value) in enumerate(execution.emitted):
            for target in self.scenario.nodes.values():
                if (node.name, port) in target.after:
                    child = self._arrive(target, value, emitter, (*_order(execution), index))
                    arrival.children.append(child)
        return arrival

    def _ended_as_letter(self, arrival: Arrival) -> bool:
        if not arrival.letters:
            return False
        *earlier, last = arrival.letters
        require(not any(letter.kept for letter in earlier), "an input is one dead letter at a time", arrival)
        if last.kept or last.id not in self.history.dropped:
            return last.kept
        # A redrive that was sent twice may have beaten the drop.
        return not any(step > last.step for step, _ in self.history.dispatches[arrival.node.name, arrival.uid])


def _order(execution: Execution) -> tuple[int, int]:
    return execution.lease, execution.id


def _accepted(operation: Operation) -> list[bytes]:
    if len(operation.bodies) > 1 and operation.doomed == CONFLICT:
        # A batch goes in but for the body whose id conflicts, which is its last.
        return operation.bodies[:-1]
    return [] if operation.doomed or operation.error == CONFLICT else operation.bodies


def consequences(arrivals: list[Arrival]) -> Iterator[Arrival]:
    """These and all that they caused, short of what a redrive caused."""
    for arrival in arrivals:
        yield arrival
        if not arrival.letters:
            yield from consequences(arrival.children)
