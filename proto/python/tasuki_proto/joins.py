"""Checks that a stage after several others can take the one input that it will get."""

from collections.abc import Iterable, Iterator

from tasuki_proto import schema, topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import topology_pb2 as pb


def problems(node: str, tasklet: pb.Tasklet, after: Iterable[pb.Edge]) -> Iterator[TasukiError]:
    feeders = list(dict.fromkeys(edge.node for edge in after))
    if len(feeders) < 2:
        return
    shape = ", ".join(f"{name!r}: [...]" for name in feeders)
    owner, fact = f"node {node!r}", f"a stage after several runs once, on {{{shape}}}"
    if not schema.takes_fields(tasklet.input_schema, feeders):
        yield topology.invalid(owner, f"{fact}; make its input a dict, or a class with a list for each of those")
    if tasklet.key_by:
        yield topology.invalid(owner, f"{fact}, which has no field for key_by; use cells_for")
