"""The rules that workloads share. Each yields a line for each breach, which starts with the kind of anomaly."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from chaos.history import NEVER, REFUSED

# The verbs that hand over an input, and which an id makes safe to repeat.
SUBMITS = "send", "send_many", "call", "run", "start_run", "start"


@dataclass(slots=True)
class Input:
    value: Any
    invoked: float
    sender: int
    place: tuple | None
    """In its sender's order. None if a repeat may be what got it accepted."""
    acknowledged: float = NEVER


def values_in(op):
    return op.args["values"] if op.verb == "send_many" else [op.args.get("value", op.args.get("input"))]


def inputs_of(ops, identify, accepting=()):
    """By id. `accepting` has the errors which show that an input was accepted, such as a call's dead letter."""
    inputs = {}
    for op in ops:
        accepted = op.ok or op.result in accepting
        if op.verb not in SUBMITS or (op.status == REFUSED and not accepted):
            continue
        for index, value in enumerate(values_in(op)):
            if input := inputs.get(id := identify(value)):
                input.place = input.place if input.acknowledged < NEVER else None
            else:
                input = inputs[id] = Input(value, op.invoked, op.sender, (op.number, index))
            if accepted:
                input.acknowledged = min(input.acknowledged, op.ended)
    return inputs


def owed(inputs):
    return [id for id, input in inputs.items() if input.acknowledged < NEVER]


def exactly_once(what, found, must, may=()):
    """All of `must` is found once, any of `may` at most once, and nothing else."""
    counts, must = Counter(found), set(must)
    yield from (f"lost: {what} {id}" for id in must if id not in counts)
    yield from (f"doubled: {what} {id}, {count} times" for id, count in counts.items() if count > 1)
    yield from (f"invented: {what} {id}" for id in counts if id not in must and id not in may)


def in_order(what, found, inputs):
    """Each sender's order holds, and an input that was acknowledged before another was sent comes first."""
    places, latest = {}, -NEVER
    for id in found:
        if input := inputs.get(id):
            if input.acknowledged < latest:
                yield f"reordered: {what} {id} follows an input that was sent after it was acknowledged"
            elif input.place and input.place < places.get(input.sender, ()):
                yield f"reordered: {what} {id} follows a later input of sender {input.sender}"
            latest = max(latest, input.invoked)
            places[input.sender] = input.place or places.get(input.sender, ())


def equal(what, found, expected):
    if found != expected:
        yield f"wrong: {what} is {found!r:.300}, not {expected!r:.300}"


def equal_by_key(what, found, expected):
    for key in found.keys() | expected.keys():
        yield from equal(f"{what} {key}", found.get(key), expected.get(key))


def fresh(reads, facts):
    """Both hold `(op, counter, count)`. No read gives less than any op that ended before it began had shown."""
    shown = defaultdict(list)
    for op, counter, count in [*facts, *reads]:
        shown[counter].append((op.ended, count))
    floors = {}
    for counter, each in shown.items():
        times, counts = zip(*sorted(each), strict=True)
        floors[counter] = times, [0, *accumulate(counts, max)]
    for op, counter, count in reads:
        times, highest = floors[counter]
        if count < (floor := highest[bisect_left(times, op.invoked)]):
            yield f"stale: {op} read {count} for {counter}, which had reached {floor}"


def stable_keys(attempts):
    """Takes `(work, key)` pairs. One piece of work has one idempotency key, which no other has."""
    keys, works = {}, {}
    for work, key in attempts:
        if keys.setdefault(work, key) != key:
            yield f"unstable key: {work} had {keys[work]} and {key}"
        if works.setdefault(key, work) != work:
            yield f"shared key: {works[key]} and {work} both had {key}"


def no_refusals(ops, expected=()):
    return (f"refused: {op} raised {op.result}" for op in ops if op.status == REFUSED and op.result not in expected)


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
