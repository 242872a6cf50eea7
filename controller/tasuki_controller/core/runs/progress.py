"""Moves on each run that something has happened to: to its next stages, its next hook, or its end."""

import msgspec

from tasuki_controller.core import expiry, inbox, keys, outputs, waits, wakeups
from tasuki_controller.core.edges import Emitters
from tasuki_controller.core.model import Cell, Node, Output, Run, World
from tasuki_controller.core.records import Tag
from tasuki_controller.core.reports import on_ports
from tasuki_controller.core.run_records import RunStatus, Stage
from tasuki_controller.core.runs import ledger, notes, unwinding, values, views, withdrawal


class _Parcel(msgspec.Struct):
    """Inputs on their way to one inbox."""

    bodies: list[bytes] = []
    tags: list[Tag] = []
    emitters: list[Cell] = []


# By output, and whether they have keys: values and their keys.
_Results = dict[tuple[Output, bool], tuple[list[bytes], list[str]]]


def move(world: World) -> None:
    runs, world.stirred_runs = world.stirred_runs, {}
    if world.doomed_runs:
        withdrawal.withdraw(world, world.doomed_runs)
        world.doomed_runs = []
    by_emitter: dict[Node | None, list[Run]] = {}
    results: _Results = {}
    going, completed = RunStatus.RUNNING, RunStatus.COMPLETED
    for run in runs:
        record = run.record
        if record.status is not going:
            _unwind(world, run)
        elif record.deadline_ms is not None and record.deadline_ms <= world.now_ms:
            # Its wakeup may be pages behind, among many that came due together.
            notes.miss_deadline(world, run)
        else:
            by_emitter.setdefault(run.emitter and run.emitter[0], []).append(run)
    for node, running in by_emitter.items():
        parcels: dict[Node, _Parcel] = {}
        for run in running:
            if _start_stages(run, parcels):
                ledger.save(world, run)
            else:
                _publish(run, results)
                _end(world, run, completed)
        for target, parcel in parcels.items():
            # Cells wait only along the edges of the current graph. Any other wait could close a cycle.
            sender = Emitters(world, node, parcel.emitters) if node and node in target.feeders else None
            inbox.append(world, target, parcel.bodies, dict(enumerate(parcel.tags)), sender)
    for (output, _), (bodies, cell_keys) in results.items():
        outputs.append(world, output, bodies, cell_keys)


def _start_stages(run: Run, parcels: dict[Node, _Parcel]) -> bool:
    """Start each stage whose feeders have all completed. Returns whether any stage is open."""
    record, emitter, run.emitter = run.record, run.emitter, None
    stages, is_open = record.stages, False
    for name, sources in run.wiring.stages.items():
        if name in stages:
            if stages[name].open > 0:
                is_open = True
            continue
        for source in sources:
            if source not in stages or stages[source].open:
                break
        else:
            bodies, target = values.inputs_of(run, name), run.relay.nodes[name].entry
            stages[name] = stage = Stage(len(bodies), target.counters.next_seq, target.id)
            if bodies:
                is_open, parcel = True, parcels.get(target) or parcels.setdefault(target, _Parcel())
                stage.first_seq += len(parcel.bodies)
                for item, body in enumerate(bodies):
                    parcel.bodies.append(body)
                    parcel.tags.append(Tag(run=record.id, item=item, traceparent=record.traceparent))
                    if emitter:
                        parcel.emitters.append(emitter[1])
    return is_open


def _publish(run: Run, results: _Results) -> None:
    """Values reach the outputs only now, so a reader never sees those of a run that is undone."""
    for name, sources in run.wiring.outputs.items():
        output = run.relay.outputs[name]
        for stage, ports in sources.items():
            for step in values.settled(run, stage):
                if chosen := on_ports(step.values, step.ports, ports):
                    bodies, cell_keys = results.setdefault((output, step.key is not None), ([], []))
                    bodies += chosen
                    if step.key is not None:
                        cell_keys += [step.key] * len(chosen)


def _unwind(world: World, run: Run) -> None:
    record, run.emitter = run.record, None
    if not (record.stuck or record.hooked or any(stage.open for stage in record.stages.values())):
        if call := unwinding.next_hook(world, run):
            node, body, tag = call
            record.hooked = True
            inbox.append(world, node, [body], {0: tag}, None, [tag.hook_key] if node.router else [])
        elif not record.stuck:
            _end(world, run, RunStatus.COMPENSATED)
            return
    if record.stuck:
        ledger.set_status(world, run, RunStatus.STUCK)
        what = f"run {record.id!r} of relay {run.relay.name!r} is stuck at node {record.stuck.node!r}"
        world.notices.append(f"{what}: {record.stuck.code}. Retry or skip it.")
        waits.wake(world, run.key, run)
    ledger.save(world, run)


def _end(world: World, run: Run, status: RunStatus) -> None:
    relay, record = run.relay, run.record
    ledger.set_status(world, run, status)
    record.ended_ms, record.stages = world.now_ms, {}
    world.meters.time("runs.duration", (relay.graph.name, views.STATUS_NAMES[status]), world.now_ms - record.started_ms)
    ledger.save(world, run)
    ledger.forget(world, run)
    if record.deadline_ms is not None:
        wakeups.cancel(world, record.deadline_ms, run.key)
    for step in run.steps:
        if step.pinned:
            world.store.delete(notes.pin_key(run, relay.nodes[step.node], step))
    doomed = expiry.delete_later(world, relay.retention_ms)
    doomed.append(run.key)
    if record.parts:
        doomed += ledger.part_keys(relay, record)
    if run.index_key:
        doomed.append(run.index_key)
    if record.answers is not None:
        world.call_answers.append((record.id, views.as_call(run, record.answers), record.caller_shard))
    waits.wake(world, run.key, run)


def close_turn(world: World) -> None:
    """Store the counts, and let go the drains whose runs are over."""
    counted, world.counted = world.counted, {}
    for relay in counted:
        world.store.put(keys.owned(keys.RELAY_COUNTERS, relay.id), relay.counters)
        for drain in [drain for drain in relay.drains if not drain.remaining]:
            relay.drains.remove(drain)
            drain.done()
    ledger.evict(world)
