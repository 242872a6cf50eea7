"""Builds a relay's graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tasuki.definition import Definition, define
from tasuki_proto import joins, topology
from tasuki_proto.v1 import topology_pb2 as pb


@dataclass(frozen=True, slots=True)
class Remote:
    """Stands for the tasklet of this name on another host."""

    name: str

    def __post_init__(self) -> None:
        _check_name("a Remote tasklet", self.name)


@dataclass(frozen=True, slots=True)
class Port:
    """The values that a node emits on one port."""

    node: "Node"
    name: str


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One placement of a tasklet. As a source of values, it means its port "out"."""

    relay: "Relay"
    name: str

    def port(self, name: str) -> Port:
        _check_name("a port", name)
        return Port(self, name)


def _check_name(thing: str, name: object) -> None:
    if not (isinstance(name, str) and name.isprintable()):
        raise topology.invalid(thing, f"its name is {name!r:.100}; it must be a printable string")


Sources = Node | Port | Sequence[Node | Port]


class Relay:
    """An acyclic graph of tasklets. Make one with `Relay.flow` or `Relay.steps`."""

    def __init__(self, graph: pb.Relay) -> None:
        if not isinstance(graph, pb.Relay):
            raise topology.invalid(f"relay {graph!r}", "write Relay.flow(name, *tasklets)")
        self._graph = graph
        self._definitions: list[Definition | None] = []

    @classmethod
    def flow(cls, name: str, *tasklets: object, version: int = 0, max_backlog_bytes: int | None = None) -> Self:
        """A relay that streams. Tasklets given here form a chain from its input to its output "out"."""
        return cls._chain("flow", name, tasklets, version=version, max_backlog_bytes=max_backlog_bytes)

    @classmethod
    def steps(
        cls,
        name: str,
        *tasklets: object,
        version: int = 0,
        max_backlog_bytes: int | None = None,
        deadline_seconds: float | None = None,
        retention_seconds: float | None = None,
    ) -> Self:
        """A relay that runs each input as a saga, which completes or is undone. It is built like a flow.

        A run that has not completed after `deadline_seconds` is undone. One that has ended is kept 7 days by default.
        """
        times = {"deadline_seconds": deadline_seconds, "retention_seconds": retention_seconds}
        return cls._chain("steps", name, tasklets, version=version, max_backlog_bytes=max_backlog_bytes, **times)

    @classmethod
    def _chain(cls, kind: str, name: str, tasklets: Sequence[object], **options: Any) -> Self:
        try:
            relay = cls(pb.Relay(name=name, steps=kind == "steps", **options))
        except (TypeError, ValueError):
            complaint = f"write Relay.{kind}(name, *tasklets), with whole numbers as any version and max_backlog_bytes"
            seconds = ", and numbers as any deadline_seconds and retention_seconds" if kind == "steps" else ""
            raise topology.invalid(f"relay {name!r}", complaint + seconds) from None
        last = None
        for tasklet in tasklets:
            last = relay.add(tasklet, after=last)
        if last:
            relay.output("out", last)
        return relay

    @property
    def name(self) -> str:
        return self._graph.name

    def add(self, tasklet: object, *, after: Sources | None = None, name: str | None = None) -> Node:
        """Place a tasklet, under its own name by default. With no `after`, the relay's input feeds it."""
        definition = None if isinstance(tasklet, Remote) else define(tasklet)
        tasklet_name = definition.spec.name if definition else getattr(tasklet, "name", "")
        edges = [] if after is None else self._edges(after)
        name = tasklet_name if name is None else name
        _check_name("a node", name)
        if definition and self._graph.steps:
            spec = definition.spec
            topology.raise_all([*topology.stage_problems(self._graph, spec), *joins.problems(name, spec, edges)])
        node = self._graph.nodes.add(name=name, tasklet=tasklet_name, after=edges)
        self._definitions.append(definition)
        return Node(self, node.name)

    def output(self, name: str, source: Sources, *, retention_seconds: float | None = None) -> None:
        """Keep the values from `source` in a durable log, for 7 days by default."""
        _check_name("an output", name)
        if not isinstance(retention_seconds, int | float | None):
            complaint = f"retention_seconds is {retention_seconds!r}; it must be a number"
            raise topology.invalid(f"output {name!r}", complaint)
        self._graph.outputs.add(name=name, after=self._edges(source), retention_seconds=retention_seconds)

    def _edges(self, sources: Sources) -> list[pb.Edge]:
        given = sources if isinstance(sources, list | tuple) else [sources]
        named = (source.port("out") if isinstance(source, Node) else source for source in given)
        ports = [port for port in named if isinstance(port, Port) and port.node.relay is self]
        if not ports or len(ports) < len(given):
            complaint = "a source must be what this relay's add() returned, one of its ports, or a list of those"
            raise topology.invalid(f"relay {self.name!r}", complaint)
        return [pb.Edge(node=port.node.name, port=port.name) for port in ports]

    def describe(self, handler_of: Callable[[Definition], int]) -> pb.Relay:
        """The graph as a host registers it."""
        graph = pb.Relay()
        graph.CopyFrom(self._graph)
        for node, definition in zip(graph.nodes, self._definitions, strict=True):
            if definition:
                node.handler = handler_of(definition)
        return graph
