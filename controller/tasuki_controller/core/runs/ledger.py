"""Keeps runs: a record each, which holds the newest steps, and a cache of those that have not ended."""

from itertools import islice

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Relay, Run, World
from tasuki_controller.core.run_records import RunPart, RunRecord, RunStatus, Step, StepKind

_STEP_BYTES = 64
_MARK = records.encode(records.Mark())
# Runs that are moving share an index. Completed ones are most of all runs, and need none.
_INDEXES = {RunStatus.RUNNING: "o", RunStatus.UNWINDING: "o", RunStatus.STUCK: "s", RunStatus.COMPENSATED: "c"}


def find(world: World, relay: Relay, ids: list[str]) -> list[Run | None]:
    prefix = keys.owned(keys.RUN, relay.id)
    wanted = [prefix + id.encode() for id in ids]
    found = list(map(world.runs.get, wanted))
    if all(found):
        return found
    missing = list(dict.fromkeys(key for key, run in zip(wanted, found, strict=True) if run is None))
    stored = zip(missing, world.store.get_many(RunRecord, missing), strict=True)
    loaded = {key: _load(world, relay, key, record) for key, record in stored if record}
    return [run or loaded.get(key) for key, run in zip(wanted, found, strict=True)] if loaded else found


def need(world: World, relay: Relay, ids: list[str]) -> list[Run]:
    found = list(filter(None, find(world, relay, ids)))
    if len(found) < len(ids):
        raise LookupError(f"the store has lost a run of relay {relay.name!r}")
    return found


def _load(world: World, relay: Relay, key: bytes, record: RunRecord) -> Run:
    parts = world.store.need_many(RunPart, part_keys(relay, record)) if record.parts else []
    run = Run(
        relay, key, record, relay.wirings[record.graph], [step for part in parts for step in part.steps] + record.tail
    )
    run.index_key = index_key(relay, record.status, record.id)
    for step in run.steps:
        if step.kind == StepKind.RAN:
            run.ran.setdefault(step.node, []).append(step)
    if record.ended_ms is None:
        world.runs[key] = run
        world.run_bytes += record.bytes
    return run


def part_keys(relay: Relay, record: RunRecord) -> list[bytes]:
    return [keys.of_cell(keys.RUN_PART, relay.id, record.id, number) for number in range(record.parts)]


def create(world: World, relay: Relay, record: RunRecord, body: bytes) -> Run:
    run = Run(relay, keys.named(keys.RUN, relay.id, record.id), record, relay.wirings[record.graph], [])
    world.runs[run.key] = run
    append(world, run, Step(StepKind.STARTED, world.now_ms, [body]))
    _count(world, run, 1)
    world.meters.count("runs.started", (relay.graph.name,))
    run.index_key = index_key(relay, record.status, record.id)
    world.store.batch.writes[run.index_key] = _MARK
    save(world, run)
    return run


def append(world: World, run: Run, step: Step) -> None:
    record, size = run.record, sum(map(len, step.values), _STEP_BYTES)
    if step.failure:
        size += len(step.failure.message)
    run.steps.append(step)
    record.tail.append(step)
    record.tail_bytes += size
    record.bytes += size
    world.run_bytes += size


def save(world: World, run: Run) -> None:
    """A long or heavy run seals its steps, so that each is written about once."""
    record = run.record
    if record.tail_bytes > 8 * world.tuning.tail_bytes:
        world.store.put(keys.of_cell(keys.RUN_PART, run.relay.id, record.id, record.parts), RunPart(record.tail))
        record.parts, record.tail, record.tail_bytes = record.parts + 1, [], 0
    world.store.batch.writes[run.key] = records.encode(record)


def index_key(relay: Relay, status: RunStatus, id: str) -> bytes:
    """Empty for a status that has no index."""
    return keys.named(keys.RUN_INDEX, relay.id, _INDEXES[status] + id) if status in _INDEXES else b""


def set_status(world: World, run: Run, status: RunStatus) -> None:
    record, writes = run.record, world.store.batch.writes
    if (new := index_key(run.relay, status, record.id)) != run.index_key:
        writes[run.index_key], run.index_key = None, new
        if new:
            writes[new] = _MARK
    _count(world, run, -1)
    record.status = status
    _count(world, run, 1)


def _count(world: World, run: Run, change: int) -> None:
    relay, record = run.relay, run.record
    relay.counters.runs[record.status] += change
    world.counted[relay] = None
    if relay.drains and record.status < RunStatus.STUCK:
        for drain in relay.drains:
            drain.remaining += change * (record.number < drain.mark)


def moving(relay: Relay) -> int:
    return relay.counters.runs[RunStatus.RUNNING] + relay.counters.runs[RunStatus.UNWINDING]


def unfinished(relay: Relay) -> int:
    return moving(relay) + relay.counters.runs[RunStatus.STUCK]


def forget(world: World, run: Run) -> None:
    del world.runs[run.key]
    world.run_bytes -= run.record.bytes


def evict(world: World) -> None:
    """Call once every run is saved. The newest stays however large it is, or it would be read for every step."""
    most, most_bytes = world.tuning.cached_runs, world.tuning.cached_run_bytes
    if len(world.runs) > most or world.run_bytes > most_bytes:
        for run in list(islice(world.runs.values(), len(world.runs) - 1)):
            if len(world.runs) <= most * 3 // 4 and world.run_bytes <= most_bytes * 3 // 4:
                break
            forget(world, run)
            world.meters.count("evictions", ("runs",))
