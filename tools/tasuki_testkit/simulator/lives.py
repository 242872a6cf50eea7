"""The states that each Cell must have gone through, and the promises about them."""

from dataclasses import dataclass, field

from tasuki_testkit.simulator.history import Execution, Expiry, require, uid_of
from tasuki_testkit.simulator.model import Arrival, Model

# None when the Cell does not exist.
CellState = list[int] | None


@dataclass(slots=True)
class Life:
    # The first state, then one after each event.
    states: list[CellState]
    events: list[Execution | Expiry] = field(default_factory=list)


def lives(model: Model) -> dict[tuple[str, str], Life]:
    scenario, expiries = model.scenario, model.history.expiries
    first: dict[tuple[str, str], CellState] = dict.fromkeys([*model.cells, *expiries])
    first |= {(node.name, key): [] for node in scenario.nodes.values() for key in node.cell_keys}
    first |= scenario.seeds
    found = {}
    for (name, key), state in first.items():
        node = scenario.nodes[name]
        if node.concurrency > 1:
            continue
        events: list[Execution | Expiry] = [execution for _, execution in model.cells.get((name, key), ())]
        # The sort is stable, so an expiry stays behind the executions under its last lease.
        life = found[name, key] = Life([state], sorted(events + expiries.get((name, key), []), key=lambda e: e.lease))
        for event in life.events:
            if isinstance(event, Expiry) or event.deletes:
                life.states.append([] if node.cell_keys else None)
            else:
                life.states.append((life.states[-1] or []) + event.changes)
    return found


def states_are_folds_of_what_committed(model: Model) -> None:
    cells, witnessed = lives(model), model.history.witnessed
    for cell, life in cells.items():
        for state, event in zip(life.states, life.events, strict=False):
            if isinstance(event, Execution):
                promise = "a handler gets the fold of what committed before it"
                require(event.saw == (state or []), promise, cell, state, event)
    for read in model.history.state_reads:
        for key, seen in read.states.items():
            life = cells.get((read.node, key), Life([]))
            require(seen in life.states, "a read shows a committed state", key, read, life.states)
        for (node, key), life in cells.items():
            if node == read.node and read.key in (None, key):
                known = [
                    index
                    for index, event in enumerate(life.events, 1)
                    if isinstance(event, Execution) and witnessed.get(event.id, read.asked_step) < read.asked_step
                ]
                shown = read.states.get(key) in life.states[max(known, default=0) :]
                require(shown, "a read shows all that was seen before it", key, read, life.states)
    last_reads = {read.node: read.states for read in model.history.state_reads}
    for (node, key), life in cells.items():
        require(last_reads[node].get(key) == life.states[-1], "a state is the fold of all that committed", node, key)


def only_idle_cells_expire(model: Model) -> None:
    acknowledged_ms = {
        uid_of(body): operation.resolved_ms
        for operation in reversed(model.history.operations)
        if not operation.error
        for body in operation.bodies
    }
    for (node, key), expiries in model.history.expiries.items():
        seconds = model.scenario.nodes[node].idle_seconds
        require(seconds, "a Cell is deleted only by its handler or for being idle", node, key)
        arrivals = [each for each in model.arrivals if (each.node.name, each.key) == (node, key)]
        for expiry in expiries:
            due_ms = max((ms for each in arrivals for ms in _activity(each, expiry)), default=0) + 1000 * seconds
            require(due_ms <= expiry.ms, "the idle sweep is never early", node, key, expiry, due_ms)
            for each in arrivals:
                if each.committed and each.committed.lease > expiry.lease and not each.letters:
                    ran = any(execution.lease <= expiry.lease for execution in each.executions)
                    sent_ms = acknowledged_ms.get(each.uid.removesuffix(f"@{key}"), due_ms) if each.sender else due_ms
                    require(not ran and sent_ms >= due_ms, "a Cell with input waiting is not idle", expiry, each)


def _activity(arrival: Arrival, expiry: Expiry) -> list[int]:
    """When the input is known to have been in its Cell's mailbox, before the expiry."""
    times = [each.record.failed_at_ms for each in arrival.letters if each.record.code != "cell.limit"]
    if arrival.committed and arrival.committed.lease <= expiry.lease:
        times.append(arrival.committed.ms)
    return [ms for ms in times if ms <= expiry.ms]
