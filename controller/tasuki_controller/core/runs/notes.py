"""Writes down what becomes of a run's inputs and hooks. What follows from that waits for the end of the turn."""

from itertools import chain, repeat

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Cell, Node, Run, World
from tasuki_controller.core.records import Chunk, Tag
from tasuki_controller.core.reports import Report, on_ports
from tasuki_controller.core.run_records import Failure, RunStatus, Step, StepKind
from tasuki_controller.core.runs import ledger
from tasuki_proto import limits
from tasuki_proto.v1 import host_pb2 as pb

_MARK = records.encode(records.Mark())


def settled(world: World, node: Node, report: Report, inputs: Chunk) -> None:
    """The items of a result have committed. Those that were rejected have lost their tags.

    This runs for every step of every run, so it is flat.
    """
    ends, name, keyed, pins = report.value_ends, node.name, node.settings.keyed, node.settings.dynamic
    cells = list(chain.from_iterable(map(repeat, report.cells, report.counts)))
    tagged = [(index, tag) for index, tag in enumerate(map(inputs.tags.get, inputs.seqs)) if tag and tag.run]
    ran, now_ms, stirred = StepKind.RAN, world.now_ms, world.stirred_runs
    for (index, tag), run in zip(tagged, ledger.need(world, node.relay, [t.run for _, t in tagged]), strict=True):
        start, end, cell, record = ends[index], ends[index + 1], cells[index], run.record
        values, ports = report.values[start:end], report.ports[start:end]
        step = Step(ran, now_ms, values, name, cell.key if keyed else None, tag.item, ports)
        ledger.append(world, run, step)
        stirred[run] = None
        if tag.hook:
            step.kind = StepKind.COMPENSATED if tag.hook == pb.HOOK_COMPENSATE else StepKind.RECONCILED
            step.origin = tag.origin if tag.hook == pb.HOOK_RECONCILE else ""
            record.undone, record.hooked = record.undone + 1, False
            continue
        run.ran.setdefault(name, []).append(step)
        run.emitter = node, cell
        if pins:
            _pin(world, run, node, step)
        stage, consumed = record.stages[name], len(on_ports(values, ports, run.wiring.consumed[name]))
        node.counters.unconsumed += end - start - consumed
        stage.open -= 1
        if consumed or index in report.skipped:
            stage.passed = True
        elif not (stage.open or stage.passed) and name in run.wiring.feeders:
            message = "the stage emitted nothing for the stages after it. Emit a value, or call ctx.skip()."
            unwind(world, run, Failure("run.no_output", message, name))
        if record.bytes > limits.RUN_BYTES:
            error = limits.exceeded("all that the run has emitted", record.bytes, limits.RUN_BYTES)
            unwind(world, run, Failure(error.code, error.message, name, step.key))


def _pin(world: World, run: Run, node: Node, step: Step) -> None:
    step.pinned = True
    world.store.batch.writes[pin_key(run, node, step)] = _MARK


def pin_key(run: Run, node: Node, step: Step) -> bytes:
    return keys.of_cell(keys.PIN, node.id, step.key or "", run.record.number)


def is_pinned(world: World, node: Node, cell: Cell) -> bool:
    """Whether the Cell has a part in a run that has not ended."""
    prefix = keys.of_cell(keys.PIN, node.id, cell.key, 0)[:-8]
    return bool(ledger.unfinished(node.relay)) and any(world.store.scan(records.Mark, prefix))


def routed(world: World, node: Node, tag: Tag, copies: int) -> bool:
    """`cells_for` has named that many Cells for an input. Returns whether they are to run it."""
    [run] = ledger.need(world, node.relay, [tag.run])
    stage, goes_on = run.record.stages[node.name], run.record.status == RunStatus.RUNNING
    stage.open += copies * goes_on - 1
    stage.passed |= not copies
    world.stirred_runs[run] = None
    return goes_on


def failed(world: World, node: Node, tag: Tag, failure: Failure, doubted_origin: str = "") -> None:
    """An input or a hook has failed for good. One that may have acted outside comes with its idempotency key."""
    [run] = ledger.need(world, node.relay, [tag.run])
    record = run.record
    world.stirred_runs[run] = None
    if tag.hook:
        failure.hook, record.stuck, record.hooked = tag.hook, failure, False
        return
    if doubted_origin:
        step = Step(StepKind.DOUBTED, world.now_ms, [], node.name, failure.key, tag.item, [], False, doubted_origin)
        step.failure = failure
        ledger.append(world, run, step)
        if node.settings.dynamic:
            _pin(world, run, node, step)
    record.stages[node.name].open -= 1
    unwind(world, run, failure)


def miss_deadline(world: World, run: Run) -> None:
    record = run.record
    seconds = ((record.deadline_ms or 0) - 1 - record.started_ms) / 1000
    stages = ", ".join(repr(name) for name, stage in record.stages.items() if stage.open) or "no node"
    message = f"the run passed its deadline of {seconds:g} s, waiting on {stages}. See what is slow, or allow more."
    unwind(world, run, Failure("run.deadline", message))


def unwind(world: World, run: Run, failure: Failure) -> None:
    """The first reason stands."""
    if run.record.status == RunStatus.RUNNING:
        run.record.failure = failure
        ledger.set_status(world, run, RunStatus.UNWINDING)
        world.stirred_runs[run] = None
        world.doomed_runs.append(run)
