"""What the stages of a run have released, and so what each stage takes."""

from operator import attrgetter

import msgspec

from tasuki_controller.core.model import Run, Sources
from tasuki_controller.core.reports import on_ports
from tasuki_controller.core.run_records import Step

_item = attrgetter("item")


def settled(run: Run, stage: str) -> list[Step]:
    """In the order of the stage's inputs, whichever Cell was quicker."""
    steps = run.ran.get(stage, [])
    return sorted(steps, key=_item) if len(steps) > 1 else steps


def released(run: Run, sources: Sources) -> list[bytes]:
    values: list[bytes] = []
    for stage, ports in sources.items():
        for step in settled(run, stage):
            values += on_ports(step.values, step.ports, ports)
    return values


def inputs_of(run: Run, stage: str) -> list[bytes]:
    """Call once every stage before it has completed."""
    sources = run.wiring.stages[stage]
    if len(sources) <= 1:
        return released(run, sources) if sources else run.steps[0].values
    joined = {name: raw(released(run, {name: ports})) for name, ports in sources.items()}
    return [msgspec.json.encode(joined)] if any(joined.values()) else []


def input_of(run: Run, step: Step) -> bytes:
    if run.inputs is None:
        run.inputs = {}
    if step.node not in run.inputs:
        run.inputs[step.node] = inputs_of(run, step.node)
    return run.inputs[step.node][step.item]


def raw(values: list[bytes]) -> list[msgspec.Raw]:
    return list(map(msgspec.Raw, values))
