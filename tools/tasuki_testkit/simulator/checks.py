"""The promises, each checked against the model once the run has settled."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import pairwise

from tasuki_proto.v1 import admin_pb2, client_pb2
from tasuki_testkit.simulator import lives
from tasuki_testkit.simulator.history import Execution, require, uid_of
from tasuki_testkit.simulator.model import CONFLICT, Arrival, Model, consequences


def nothing_runs_without_a_committed_cause(model: Model) -> None:
    expected = {(arrival.node.name, arrival.uid) for arrival in model.arrivals}
    for visit in (*model.history.executions, *model.history.letters):
        require(visit in expected, "only accepted inputs and committed values reach a node", visit)
    for arrival in model.arrivals:
        for execution in arrival.executions:
            require(execution.cause == arrival.cause, "only the lease holder's values are passed on, once", arrival)
            require(execution.key == (arrival.key or ""), "an input goes to the Cell of its key", arrival)


def ids_admit_one_input(model: Model) -> None:
    admitted: defaultdict[str, set[tuple[bytes, str | None]]] = defaultdict(set)
    for operation in model.history.operations:
        if operation.doomed or len(operation.bodies) > 1:
            require(operation.error == operation.doomed, "an operation is refused exactly when it is wrong", operation)
        elif operation.output is None:
            require(operation.error in ("", CONFLICT), "a send is accepted", operation)
        if not operation.doomed and operation.error != CONFLICT:
            for body, id in zip(operation.bodies, operation.ids, strict=True):
                admitted[id].add((body, operation.output))
    for id, uses in admitted.items():
        require(not id or len(uses) == 1, "an id admits one payload and verb", id, uses)
    for operation in model.history.operations:
        if operation.error == CONFLICT and not operation.doomed:
            rivals = operation.ids[0] and admitted[operation.ids[0]]
            require(rivals and (operation.bodies[0], operation.output) not in rivals, "a conflict is real", operation)


def senders_keep_their_order(model: Model) -> None:
    for cell, commits in model.cells.items():
        last: dict[object, Arrival] = {}
        for arrival, _ in commits:
            if arrival.sender is not None and not arrival.letters:
                before = last.get(arrival.sender, arrival)
                require(before.place <= arrival.place, "one sender's inputs keep their order", cell, before, arrival)
                last[arrival.sender] = arrival


def _values_for(model: Model, output: str, arrival: Arrival, execution: Execution) -> list[bytes]:
    edges = model.scenario.outputs.get(output, [])
    return [value for port, value in execution.emitted if (arrival.node.name, port) in edges]


def outputs_have_each_value_once(model: Model) -> None:
    for output in model.scenario.outputs:
        seen = model.history.outputs[output]
        require(sorted(seen) == list(range(len(seen))), "offsets have no gaps", output)
        offsets = {record: offset for offset, record in seen.items()}
        expected = 0
        for (node, _), commits in model.cells.items():
            records = [
                (execution.key if arrival.node.keyed else None, value)
                for arrival, execution in commits
                for value in _values_for(model, output, arrival, execution)
            ]
            missing = [record for record in records if record not in offsets]
            require(not missing, "the lease holder's values reach their output", output, missing)
            in_order = records == sorted(records, key=offsets.__getitem__)
            require(in_order or model.scenario.nodes[node].concurrency > 1, "a Cell's values keep their order", records)
            expected += len(records)
        require(len(seen) == expected, "an output has each committed value once, and nothing else", output, seen)


def _settled_by(arrival: Arrival, step: int) -> bool:
    if arrival.letters:
        return arrival.letters[0].step <= step
    return arrival.committed is not None and (arrival.committed.reported_step or step) < step


def calls_get_what_they_caused(model: Model) -> None:
    for call in model.history.operations:
        if call.output is None or call.doomed or call.error == CONFLICT:
            continue
        caused = list(consequences(model.roots[uid_of(call.bodies[0])]))
        settled = all(_settled_by(arrival, call.resolved_step or 0) for arrival in caused)
        require(settled, "a call is answered once all that it caused has settled", call)
        if codes := [arrival.letters[0].record.code for arrival in caused if arrival.letters]:
            require(call.error in codes, "a call that caused a dead letter raises its error", call, codes)
            continue
        values = [v for each in caused if each.committed for v in _values_for(model, call.output, each, each.committed)]
        require(
            call.answer is not None and sorted(call.answer) == sorted(values), "a call gets its values", call, values
        )


def drains_wait_for_all_that_was_accepted(model: Model) -> None:
    for operation in model.history.operations:
        steps = [end for start, end in model.history.drains if start > (operation.resolved_step or start)]
        if steps and not operation.error:
            for body in operation.bodies:
                for arrival in consequences(model.roots[uid_of(body)]):
                    require(_settled_by(arrival, min(steps)), "a drain waits for all that came before it", arrival)


def idempotency_keys_name_one_input(model: Model) -> None:
    owners: dict[str, Arrival] = {}
    for arrival in model.arrivals:
        keys = {execution.idempotency_key for execution in arrival.executions}
        require(len(keys) <= 1, "an idempotency key is the same in every attempt", arrival)
        for key in keys:
            require(owners.setdefault(key, arrival) is arrival, "inputs differ in their idempotency keys", key)


def _keys_at(model: Model, node: str) -> set[str]:
    keys = {arrival.key for arrival in model.arrivals if arrival.node.name == node and arrival.key is not None}
    return keys | {key for name, key in model.scenario.seeds if name == node}


def attempts_are_spent_only_by_failing(model: Model) -> None:
    """A fault that keeps the controller waiting cannot be told from a handler that hangs, so it excuses an attempt."""
    for arrival in model.arrivals:
        node, executions = arrival.node, arrival.executions
        links = [link for _, link in model.history.dispatches[node.name, arrival.uid]]
        stalls = sum(link.stalled for link in links)
        failures = 0
        for execution in executions:
            most = min(node.attempts, 1 + failures + stalls)
            require(execution.attempt <= most, "an attempt is spent only by the input that failed", arrival)
            failures += execution.raised or execution.hung
        if not (node.holds or arrival.letters):
            rising = all(before.attempt <= after.attempt for before, after in pairwise(executions))
            require(rising, "attempts are counted durably", arrival)
        for letter in arrival.letters:
            record = letter.record
            earned = {
                "input.bad_key": arrival.strays if node.routed else arrival.key is None,
                "cell.limit": 0 < node.max_cells < len(_keys_at(model, node.name)),
                "input.invalid": not arrival.decodable,
                "handler.non_retryable": failures,
                "handler.failed": record.attempts == node.attempts <= failures + stalls,
                "handler.timeout": record.attempts == node.attempts <= failures + stalls,
                "host.died": sum(each.killed for each in executions) + sum(link.disturbed for link in links) >= 2,
            }
            require(earned.get(record.code), "a dead letter is the input's own doing", record, arrival)
            require(record.attempts <= min(node.attempts, 1 + failures + stalls), "its attempts are right", record)
            require(record.key == (arrival.key if node.keyed else None), "a dead letter names its Cell", record)


CHECKS: list[Callable[[Model], None]] = [
    nothing_runs_without_a_committed_cause,
    ids_admit_one_input,
    senders_keep_their_order,
    lives.states_are_folds_of_what_committed,
    lives.only_idle_cells_expire,
    outputs_have_each_value_once,
    calls_get_what_they_caused,
    drains_wait_for_all_that_was_accepted,
    idempotency_keys_name_one_input,
    attempts_are_spent_only_by_failing,
]


def reports_match(model: Model, status: admin_pb2.DescribeRelayResponse, letters: list[client_pb2.DeadLetter]) -> None:
    """What an operator is told at the end."""
    kept = [letter for arrival in model.arrivals for letter in arrival.letters if letter.kept]
    require([each.id for each in letters] == sorted(each.id for each in kept), "every dead letter is listed", letters)
    scenario = model.scenario
    wired = {
        edge for edges in (*scenario.outputs.values(), *(n.after for n in scenario.nodes.values())) for edge in edges
    }
    dead = Counter(letter.record.node for letter in kept)
    living = Counter(name for (name, _), life in lives.lives(model).items() if life.states[-1] is not None)
    for node in status.nodes:
        cells = [commits for (name, _), commits in model.cells.items() if name == node.name]
        ports = [port for commits in cells for _, execution in commits for port, _ in execution.emitted]
        arrivals = [each for each in model.arrivals if each.node.name == node.name and not each.at_router]
        buried = [letter.record.code for arrival in arrivals for letter in arrival.letters]
        expected = {
            "backlog": 0,
            "parked_cells": 0,
            "cells": living[node.name],
            "over_limit": buried.count("cell.limit"),
            "expired": sum(len(each) for (name, _), each in model.history.expiries.items() if name == node.name),
            "settled": sum(map(len, cells)) + len(buried),
            "dead_letters": dead[node.name],
            "unconsumed": sum((node.name, port) not in wired for port in ports),
        }
        for counter, value in expected.items():
            require(getattr(node, counter) == value, "a node's counters match", node.name, counter, value, node)
