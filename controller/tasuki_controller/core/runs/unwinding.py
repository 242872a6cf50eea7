"""Undoes a run, one hook at a time, once all its inputs have settled."""

import msgspec

from tasuki_controller.core.model import Node, Run, Undo, World
from tasuki_controller.core.records import Tag
from tasuki_controller.core.run_records import Failure, Step, StepKind
from tasuki_controller.core.runs import values
from tasuki_proto import limits
from tasuki_proto.v1 import host_pb2 as pb


def plan(run: Run) -> list[Undo]:
    """What is in doubt comes first. Then each stage, and in it each Cell, in the reverse of the order they finished.

    It follows from the steps alone, so it is the same after a restart.
    """
    if run.plan is None:
        doubts: list[Undo] = []
        stages: dict[str, dict[str | None, list[Step]]] = {}
        for step in reversed(run.steps):
            if step.kind == StepKind.DOUBTED:
                doubts.append(Undo(pb.HOOK_RECONCILE, [step]))
            elif step.kind == StepKind.RAN:
                stages.setdefault(step.node, {}).setdefault(step.key, []).append(step)
        cells = (steps for stage in stages.values() for steps in stage.values())
        run.plan = doubts + [Undo(pb.HOOK_COMPENSATE, sorted(steps, key=lambda step: step.item)) for steps in cells]
    return run.plan


def next_hook(world: World, run: Run) -> tuple[Node, bytes, Tag] | None:
    """The next call to make, past any Cells that have no hook. None if the run is undone, or is hereby stuck."""
    record = run.record
    undos = plan(run)
    while record.undone < len(undos):
        hook, steps = undos[record.undone]
        first = steps[0]
        node = run.relay.nodes[first.node]
        tag = Tag(run=record.id, item=first.item, hook=hook, hook_key=first.key or "", traceparent=record.traceparent)
        if hook == pb.HOOK_RECONCILE and node.settings.tasklet.reconcile:
            tag.origin = first.origin
            return node, values.input_of(run, first), tag
        if hook == pb.HOOK_COMPENSATE and node.settings.tasklet.compensate:
            tag.origin = world.idempotency_key(f"{run.relay.id}-u{record.number}-{record.undone}")
            inputs = values.raw([values.input_of(run, step) for step in steps])
            outputs = values.raw([value for step in steps for value in step.values])
            # Inputs that were in flight when the run passed its limit may have taken it past what a message holds.
            if (size := sum(map(len, inputs + outputs))) > limits.ANSWER_BYTES:
                error = limits.exceeded("all that compensate would be given", size, limits.ANSWER_BYTES)
                record.stuck = Failure(error.code, error.message, first.node, first.key, hook)
                return None
            return node, msgspec.json.encode({"inputs": inputs, "outputs": outputs}), tag
        record.undone += 1
    return None
