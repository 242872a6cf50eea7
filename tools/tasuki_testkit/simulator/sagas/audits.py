"""Looks inside: each part, index entry, pin and wakeup belongs to a run, and the cache keeps to its bounds."""

from collections import Counter

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import World
from tasuki_controller.core.run_records import RunPart, RunRecord, RunStatus, StepKind
from tasuki_controller.core.runs import ledger
from tasuki_testkit.simulator.history import require

_TABLES = keys.RUN_PART, keys.RUN_INDEX, keys.PIN


def cache_balances(world: World) -> None:
    cached, tuning = list(world.runs.values()), world.tuning
    require(world.run_bytes == sum(run.record.bytes for run in cached), "the cache of runs knows its size")
    fits = len(cached) <= tuning.cached_runs and world.run_bytes <= tuning.cached_run_bytes
    require(fits or len(cached) == 1, "the cache of runs keeps to its bounds", len(cached), world.run_bytes)
    require(all(run.record.ended_ms is None for run in cached), "a run that has ended leaves memory")


def runs_are_whole(data: dict[bytes, bytes], world: World) -> None:
    expected: set[bytes] = set()
    # Wakeups that must be there, and those that may have rung.
    needed: set[bytes] = set()
    allowed: set[bytes] = set()
    for relay in world.relays.values():
        prefix, statuses = keys.owned(keys.RUN, relay.id), Counter[int]()
        for key in [key for key in data if key.startswith(prefix)]:
            record = records.decode(RunRecord, data[key])
            statuses[record.status] += 1
            parts = ledger.part_keys(relay, record)
            expected.update(parts, filter(None, [ledger.index_key(relay, record.status, record.id)]))
            if record.ended_ms is not None:
                continue
            for step in [step for part in parts for step in records.decode(RunPart, data[part]).steps] + record.tail:
                if step.kind in (StepKind.RAN, StepKind.DOUBTED) and (node := relay.nodes[step.node]).settings.dynamic:
                    expected.add(keys.of_cell(keys.PIN, node.id, step.key or "", record.number))
            if record.deadline_ms is not None:
                (allowed if record.failure else needed).add(keys.wakeup(record.deadline_ms, key))
        stored = data.get(keys.owned(keys.RELAY_COUNTERS, relay.id))
        counted = (records.decode(records.RelayCounters, stored) if stored else records.RelayCounters()).runs
        is_right = all(counted[status] == statuses[status] for status in range(RunStatus.COMPLETED))
        require(is_right, "a relay counts its runs", counted, statuses)
    strays = expected ^ {key for key in data if key[:1] in _TABLES}
    require(not strays, "every part, index entry and pin belongs to a run", sorted(strays))
    wakeups = {key for key in data if key.startswith(keys.WAKEUP)}
    require(needed <= wakeups <= needed | allowed, "every deadline has a wakeup, until its run ends", wakeups, needed)
