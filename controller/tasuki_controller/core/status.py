"""Describes relays to operators."""

import heapq
from functools import partial
from itertools import islice

from tasuki_controller.core.model import Cell, Node, Peer, Relay, World
from tasuki_controller.core.records import ALWAYS
from tasuki_controller.core.runs.views import STATUS_NAMES
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_proto.wire import to_wire

PARKED_SHOWN = 20


def describe_relay(world: World, peer: Peer, request: pb.DescribeRelayRequest) -> None:
    relay = world.relay(request.relay)
    outputs = [
        pb.OutputStatus(
            name=name, start=output.counters.start, end=output.counters.end, cursors=output.counters.cursors
        )
        for name, output in relay.outputs.items()
    ]
    nodes = map(partial(_node_status, world), relay.nodes.values())
    last = relay.counters.last_dead_letter
    world.reply(
        peer,
        pb.DescribeRelayResponse(
            relay=relay.graph,
            nodes=nodes,
            outputs=outputs,
            last_dead_letter=last,
            runs=run_counts(relay),
            paused=relay.record.paused,
        ),
    )


def run_counts(relay: Relay) -> pb.RunCounts | None:
    return pb.RunCounts(**dict(zip(STATUS_NAMES, relay.counters.runs, strict=True))) if relay.wirings else None


def list_relays(world: World, peer: Peer, request: pb.ListRelaysRequest) -> None:
    most = world.tuning.page(request.limit)
    names = heapq.nsmallest(most + 1, filter(request.after.__lt__, world.relays))
    relays = [summary(world.relays[name]) for name in names[:most]]
    world.reply(peer, pb.ListRelaysResponse(relays=relays, next=names[most - 1] if len(names) > most else ""))


def summary(relay: Relay) -> pb.RelaySummary:
    nodes = list(relay.nodes.values())
    return pb.RelaySummary(
        name=relay.name,
        graph=relay.graph.name,
        steps=relay.graph.steps,
        version=relay.graph.version,
        paused=relay.record.paused,
        nodes=len(nodes),
        nodes_without_host=sum(not node.seats for node in nodes),
        cells=sum(node.counters.cells for node in nodes),
        backlog=sum(node.backlog for node in nodes),
        settled=nodes[0].counters.settled,
        dead_letters=sum(relay.counters.dead_letters.values()),
        parked_cells=sum(len(stage.parked) for stage in relay.stages),
        runs=run_counts(relay),
    )


def _node_status(world: World, node: Node) -> pb.NodeStatus:
    counters, stages = node.counters, [node.router, node] if node.router else [node]
    parked = ((stage, cell) for stage in stages for cell in islice(stage.parked, world.tuning.search_records))
    return pb.NodeStatus(
        name=node.name,
        tasklet=node.settings.tasklet if node.defined else None,
        hosts=len(node.seats),
        cells=counters.cells,
        backlog=node.backlog,
        settled=counters.settled,
        dead_letters=node.relay.counters.dead_letters.get(node.name, 0),
        unconsumed=counters.unconsumed,
        parked_cells=sum(len(stage.parked) for stage in stages),
        parked=[_parked(*pair) for pair in heapq.nlargest(PARKED_SHOWN, parked, key=lambda pair: _reason(pair[1]))],
        over_limit=counters.over_limit,
        expired=counters.expired,
        snapshots=counters.snapshots,
        timers=counters.timers,
        watermark_ms=None if counters.watermark_ms == ALWAYS else counters.watermark_ms,
        latest_event_timer_ms=counters.latest_event_timer_ms if counters.event_timer_cells else None,
        alerts={key: to_wire(error) for key, error in node.alerts.items()},
    )


def _reason(cell: Cell) -> pb.ParkReason.ValueType:
    if cell.blocked:
        return pb.PARK_REASON_BLOCKED
    return pb.PARK_REASON_HELD if cell.setback and cell.setback.held else pb.PARK_REASON_RETRYING


def _parked(node: Node, cell: Cell) -> pb.ParkedCell:
    cause = cell.blocked or cell.setback
    assert cause is not None
    error = to_wire(cause)
    attempts = cell.setback.attempts if cell.setback else 0
    return pb.ParkedCell(
        key=cell.key if node.settings.keyed else None, reason=_reason(cell), error=error, attempts=attempts
    )
