"""What happens when a Cell's next input or firing fails: a retry, a hold or a dead letter. Also timeouts."""

from functools import partial

from tasuki_controller.core import cells, dead_letters, firings, keys, leases, mailbox, records, retirement
from tasuki_controller.core.model import Cell, Node, Peer, World
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2

# The attempt never said how it ended.
_UNANSWERED = "handler.timeout", "host.died"


def fail(world: World, node: Node, cell: Cell, error: TasukiError, *, retryable: bool) -> None:
    """Spend an attempt at the next item of the Cell's run. The Cell has no lease, and the caller wakes it."""
    timer = firings.next_firing(world, node, cell)
    if timer is None and not cell.flying:
        return
    settings, earlier = node.settings, cell.setback
    attempts = 1 + (earlier.attempts if earlier else 0)
    setback = records.Setback(attempts, error.code, error.message[: limits.ERROR_CHARACTERS], timer=timer)
    setback.timed_out = error.code in _UNANSWERED or bool(earlier and earlier.timed_out)
    retry = settings.compensate_retry if timer is None and _is_hook(world, node, cell) else settings.retry
    if retryable and attempts < retry.attempts:
        setback.retry_at_ms = retry.next_ms(attempts, cell.head_key, world.now_ms)
        world.meters.count("retries", node.labels)
    elif settings.tasklet.hold_on_failure:
        setback.held = True
    else:
        _give_up(world, node, cell, setback, in_doubt=retryable or setback.timed_out)
        return
    if timer is None and not (node.settings.keyed or cell.spill):
        # A restart may deal inputs out to other lanes, so pin this one to the Cell that counts its attempts.
        mailbox.spill_out(world, node, cell, 1)
    world.store.put(keys.named(keys.SETBACK, node.id, cell.key), setback)
    suffer(world, node, cell, setback)


def _is_hook(world: World, node: Node, cell: Cell) -> bool:
    return bool(node.relay.wirings and mailbox.tags_of(node, mailbox.peek(world, node, cell, 1, 0))[0].hook)


def suffer(world: World, node: Node, cell: Cell, setback: records.Setback) -> None:
    """Park the Cell until its retry is due or its hold is released."""
    cell.setback = setback
    cells.park(node, cell)
    if not setback.held:
        world.at(setback.retry_at_ms, partial(_retry, world, node, cell, setback))


def _retry(world: World, node: Node, cell: Cell, setback: records.Setback) -> None:
    # An operator may have deleted the timer that failed.
    if cell.setback is setback and cell.parked:
        cells.unpark(world, node, cell)


def _give_up(world: World, node: Node, cell: Cell, setback: records.Setback, *, in_doubt: bool = False) -> None:
    settled = retirement.retire(world, node, retirement.advance(world, node, cell, int(setback.timer is None), 1))
    if setback.timer is not None:
        settled = firings.discard(world, node, cell, setback.timer)
    error = TasukiError(setback.code, setback.message)
    dead_letters.bury(world, node, cell, settled, 0, error, setback.attempts, in_doubt=in_doubt)
    cells.acquit_if_done(cell)
    cell.head.active_ms = world.now_ms
    if cell.stored and node.settings.idle_ms:
        world.store.put(cell.head_key, cell.head)


def release_hold(world: World, peer: Peer, request: admin_pb2.ReleaseCellRequest) -> None:
    node = world.relay(request.relay).node(request.node)
    cell = node.cells.get(node.settings.respell(request.key))
    if cell is None or cell.setback is None or not cell.setback.held:
        raise TasukiError("cell.not_held", f"Cell {request.key[:200]!r} of node {node.name!r} is not held.")
    if not request.skip:
        cell.setback = None
        world.store.delete(keys.named(keys.SETBACK, node.id, cell.key))
    elif cell.depth or cell.setback.timer is not None:
        _give_up(world, node, cell, cell.setback)
    else:
        raise TasukiError("host.unavailable", f"node {node.name!r} has not reloaded its inputs yet. Start a host.")
    cells.unpark(world, node, cell)
    world.reply(peer, admin_pb2.ReleaseCellResponse())


def watch_timeouts(world: World, node: Node, deadline_ms: int) -> None:
    """Keep one alarm in force, for the earliest deadline. A newer run has it if the timeout has been lowered."""
    if node.timeout_alarm_ms is None or deadline_ms < node.timeout_alarm_ms:
        node.timeout_alarm_ms = deadline_ms
        world.at(deadline_ms, partial(_time_out, world, node, deadline_ms))


def _time_out(world: World, node: Node, alarm_ms: int) -> None:
    if node.timeout_alarm_ms != alarm_ms:
        return
    node.timeout_alarm_ms = None
    for cell in [cell for cell, deadline_ms in node.stalled.items() if deadline_ms <= world.now_ms]:
        assert cell.lease is not None
        leases.revoke(world, cell, cell.lease)
        fail(world, node, cell, timeout(node), retryable=True)
        cells.wake(world, node, cell)
    if node.stalled:
        watch_timeouts(world, node, min(node.stalled.values()))


def timeout(node: Node) -> TasukiError:
    seconds = node.settings.tasklet.timeout_seconds
    return TasukiError(
        "handler.timeout",
        f"the handler of node {node.name!r} ran for more than {seconds:g} s. Make it return, or raise timeout_seconds.",
    )
