"""The end of every turn: moves inputs, timers and drains on at each node where something has happened."""

from tasuki_controller.core import (
    clocks,
    dispatch,
    drains,
    inbox,
    inspection,
    intake,
    isolation,
    ordering,
    routing,
    watermarks,
)
from tasuki_controller.core.model import Node, World
from tasuki_controller.core.runs import progress
from tasuki_controller.core.tasks import chores


def move_work(world: World) -> None:
    """Route before dispatching, so that a Cell which has just filled a mailbox downstream is paused in time."""
    if world.inspections:
        inspection.advance(world)
    moved: dict[Node, None] = {}
    budget = world.tuning.work_inputs
    while True:
        if world.stirred_tasks or world.call_answers:
            budget = chores.spread(world, budget)
        if world.stirred_runs:
            progress.move(world)
        nodes = [node for node in world.stirred if not node.gone]
        for node in nodes:
            routing.route(world, node)
            if node.settings.timed:
                _keep_time(world, node)
            elif node.routes_to and node.routes_to.settings.timed:
                world.stirred[node.routes_to] = None
        for host in world.hosts.values():
            if host.suspects or host.culprits or host.isolated:
                isolation.probe(world, host)
        for node in nodes:
            del world.stirred[node]
            dispatch.dispatch(world, node)
        for node in nodes:
            moved[node] = None
            if node.drains:
                drains.step(world, node)
            for later in node.relay.reordering:
                ordering.keep_moving(world, later)
        if all(node.gone for node in world.stirred) and not (world.stirred_runs or world.call_answers):
            break
    world.stirred.clear()
    for node in moved:
        inbox.trim(world, node)
        if node.relay.waiters:
            intake.release_backlog(node.relay)
    if world.counted or world.runs:
        progress.close_turn(world)
    if world.kinds or world.conversations:
        chores.close_turn(world)


def _keep_time(world: World, node: Node) -> None:
    if node.reorders:
        ordering.release(world, node)
        routing.route(world, node)
    elif node.router and node.counters.advances:
        watermarks.apply_advances(world, node, node.router.counters.settled)
    clocks.tick(world, node)
