"""The promises about timers and watermarks, checked against the ledger."""

from collections import Counter
from dataclasses import dataclass

from msgspec.structs import replace

from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.timed.ledger import UNREPORTED, Ledger, Settled
from tasuki_testkit.simulator.timed.model import Model
from tasuki_testkit.simulator.timed.plan import TimePlan
from tasuki_testkit.simulator.timed.tasklets import Attempt, Event


@dataclass(frozen=True, slots=True)
class Pending:
    is_event: bool
    at_ms: int
    payload: Event


Timers = dict[str, Pending]


def is_firing(uid: str) -> bool:
    return "~" in uid.rpartition(".")[2]


def replay_cell(scenario: Scenario, plan: TimePlan, ledger: Ledger, items: list[Settled]) -> Timers:
    """Follow one Cell's timers and state through what settled. Returns the timers that are left."""
    timers: Timers = {}
    state: list[int] = []
    seen: dict[str, None] = {}
    for item in items:
        attempt = item.attempt
        if is_firing(item.uid) and item.uid not in seen:
            names = [name for name, timer in timers.items() if timer.payload.uid == item.uid]
            require(names, "only a pending timer fires", item, timers, items)
            _check_firing(scenario, plan, ledger, item, names[0], timers[names[0]], seen)
            before, timers = timers, {name: timer for name, timer in timers.items() if name != names[0]}
        else:
            before = timers
        seen[item.uid] = None
        if attempt is None or attempt.execution.raised:
            continue
        require(attempt.execution.saw == state, "a handler gets the fold of what committed", item, state, attempt)
        after = _apply(timers, attempt, item.ms)
        is_over = len(after) > max(plan.max_timers, len(before))
        require(is_over == (item.code == "timer.limit"), "the cap refuses just what would pass it", item, after)
        if not item.code:
            timers, state = ({}, []) if attempt.moves.deletes else (after, [*state, attempt.execution.id])
    return timers


def _apply(before: Timers, attempt: Attempt, commit_ms: int) -> Timers:
    timers = dict(before)
    for op in attempt.moves.ops:
        timers.pop(op.name, None)
        if op.kind != "cancel":
            start_ms = {"event": attempt.item.ms, "at": attempt.execution.ms, "after": commit_ms + 1}[op.kind]
            payload = replace(op.payload, cause=attempt.execution.id)
            timers[op.name] = Pending(op.kind == "event", start_ms + op.offset_ms, payload)
    return timers


def _check_firing(
    scenario: Scenario, plan: TimePlan, ledger: Ledger, item: Settled, name: str, timer: Pending, seen: dict[str, None]
) -> None:
    if attempt := item.attempt:
        assert attempt.firing is not None
        got = attempt.firing.name, attempt.firing.kind, attempt.firing.scheduled_at, attempt.now, attempt.item
        wanted = name, "event" if timer.is_event else "wall", timer.at_ms, timer.at_ms, timer.payload
        require(got == wanted, "a firing is the timer that was set", got, wanted)
    is_root = not scenario.nodes[item.node].after
    unrouted = {each.uid for each in ledger.settled if each.key is None and each.node == item.node}
    if timer.is_event:
        if is_root and not plan.follows_wall_clock:
            times = [
                each.what if isinstance(each.what, int) else each.what.ms - plan.lateness_ms[item.node]
                for each in ledger.accepted[: item.accepted]
            ]
            require(timer.at_ms <= max(times), "a timer is never early", item, timer)
        return
    require(timer.at_ms <= (attempt.execution.ms if attempt else item.ms), "a timer is never early", item, timer)
    if is_root:
        earlier = [each.what for each in ledger.accepted if each.ms < timer.at_ms and isinstance(each.what, Event)]
        passed = [e.uid for e in earlier if item.key in (e.key, "") and e.uid not in seen and e.uid not in unrouted]
        require(not passed, "a wall timer fires after the inputs accepted before it came due", item, passed)


def each_item_settles_once(scenario: Scenario, ledger: Ledger) -> None:
    commits = Counter((each.node, each.uid) for each in ledger.settled if not each.code)
    require(max(commits.values(), default=1) == 1, "an item commits once", commits.most_common(1))
    inputs = [each.what.uid for each in ledger.accepted if isinstance(each.what, Event)]
    for name, node in scenario.nodes.items():
        made = [each.attempt for each in ledger.settled if (each.node, "out") in node.after and not each.code]
        wanted = {value.uid for each in made if each for value in each.moves.emits} if node.after else set(inputs)
        got = {each.uid for each in ledger.settled if each.node == name and not is_firing(each.uid)}
        require(got == wanted, "every input is applied or is a dead letter", name, sorted(got ^ wanted))


def failures_are_deserved(scenario: Scenario, ledger: Ledger) -> None:
    is_calm = not {"drop", "host freeze", "host crash"} & set(scenario.faults)
    owners: dict[str, tuple[str, str]] = {}
    for item in ledger.settled:
        tries = ledger.executions(item.node, item.key, item.uid)
        if item.code in UNREPORTED:
            deserved = not is_calm or any(each.hung or each.killed for each in tries)
        else:
            deserved = item.code in ("", "timer.limit", "clock.future_event") or any(each.raised for each in tries)
        require(deserved, "a dead letter is the item's own doing", item, tries)
        if item.key is None:
            continue
        for each in tries:
            # Attempts at a timer that an attempt before them set, and that never committed, do not count.
            if not is_firing(item.uid) or (item.attempt and each.cause == item.attempt.execution.cause):
                owner = owners.setdefault(each.idempotency_key, (item.node, item.uid))
                require(owner == (item.node, item.uid), "an idempotency key is one item's", item, owner)
        if item.attempt and is_calm and not any(each.raised or each.hung or each.killed for each in tries):
            require(item.attempt.execution.attempt == 1, "only an item that fails spends attempts", item, tries)
    counts = Counter(owners.values())
    require(max(counts.values(), default=1) == 1, "an idempotency key is the same", counts.most_common(1))


def calls_get_what_they_caused(ledger: Ledger, answers: dict[str, list[bytes] | None]) -> None:
    """A call fails if anything that it caused does. It does not wait for timers."""
    for uid, answer in answers.items():
        caused = [each for each in ledger.settled if each.uid.partition(".")[0] == uid and "~" not in each.uid]
        wanted = None if any(each.code for each in caused) else [e.attempt.execution.id for e in caused if e.attempt]
        got = None if answer is None else sorted(map(int, answer))
        require(got == (wanted and sorted(wanted)), "a call gets exactly what it caused", uid, got, wanted)


def cells_follow_the_model(plan: TimePlan, ledger: Ledger, model: Model) -> None:
    cells = ledger.by_cell()
    for cell in sorted(cells.keys() | model.steps.keys()):
        items, steps = cells.get(cell, []), model.steps[cell]
        got, wanted = [item.uid for item in items], [step.uid for step in steps]
        if cell[0] not in plan.lateness_ms:
            got, wanted = sorted(got), sorted(wanted)
        at = next((i for i, pair in enumerate(zip(got, wanted, strict=False)) if pair[0] != pair[1]), None)
        require(got == wanted, "a Cell's order depends on the accepted order alone", cell, at, got[at:], wanted[at:])
        for item, step in zip(items, steps, strict=True):
            if item.attempt and cell[0] in plan.lateness_ms:
                seen, right = (item.attempt.is_late, item.attempt.now), (step.is_late, item.attempt.item.ms)
                require(seen == right, "what is late depends on the accepted order alone", item, seen, right)
    roots = {(node, step.uid): step.root for (node, _), steps in model.steps.items() for step in steps}
    for accepted, settled in ledger.drains:
        after = [item for item in ledger.settled[settled:] if roots.get((item.node, item.uid), accepted) < accepted]
        require(not after, "a drain waits for the inputs and the event timers that are due", after)
