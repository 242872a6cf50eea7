"""A saga run, and the graph that it follows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from tasuki_controller.core.run_records import RunRecord, Step
from tasuki_proto import topology
from tasuki_proto.v1 import topology_pb2 as pb

if TYPE_CHECKING:
    from tasuki_controller.core.model.node import Cell, Node
    from tasuki_controller.core.model.peers import Action
    from tasuki_controller.core.model.relay import Relay

# The ports that something comes after, by node.
Sources = dict[str, frozenset[str]]


class Wiring:
    """A steps relay's graph, by name, so that it outlasts a deployment."""

    def __init__(self, graph: pb.Relay) -> None:
        specs = {node.name: node for node in graph.nodes}
        # Each stage comes after those that feed it.
        self.stages = {name: _sources(specs[name]) for name in topology.node_order(graph)}
        self.outputs = {output.name: _sources(output) for output in graph.outputs}
        self.roots = [name for name, sources in self.stages.items() if not sources]
        self.feeders = {name for sources in self.stages.values() for name in sources}
        self.consumed: Sources = dict.fromkeys(self.stages, frozenset())
        for sources in *self.stages.values(), *self.outputs.values():
            for name, ports in sources.items():
                self.consumed[name] |= ports


def _sources(consumer: pb.Node | pb.Output) -> Sources:
    return {edge.node: frozenset(e.port for e in consumer.after if e.node == edge.node) for edge in consumer.after}


class Undo(NamedTuple):
    """One call of a hook: for an input that is in doubt, or for all that one Cell settled."""

    hook: int
    steps: list[Step]


class Run(msgspec.Struct, eq=False, gc=False):
    relay: Relay
    key: bytes
    record: RunRecord
    wiring: Wiring
    # All of them, the sealed ones too.
    steps: list[Step]
    # Under which it is listed by its status, if it is.
    index_key: bytes = b""
    # Those that ran, by stage.
    ran: dict[str, list[Step]] = {}
    # The Cell that settled its last input, which waits if the next stage has no room.
    emitter: tuple[Node, Cell] | None = None
    # Worked out when it unwinds: the hooks to call, and the inputs of their stages.
    plan: list[Undo] | None = None
    inputs: dict[str, list[bytes]] | None = None


@dataclass(slots=True, eq=False)
class RunDrain:
    """Waits for the runs with numbers before `mark`."""

    mark: int
    remaining: int
    done: Action
