"""Finds the input that kills its host, without blaming those that ran beside it.

Every death is a strike against all that was running. One strike changes nothing, as most deaths have other causes.
At two, those inputs run a few at a time; from three, one at a time with nothing else on the host. The fifth makes a
dead letter, so that input has by then killed two hosts alone. Strikes are not stored and are not attempts.
"""

from tasuki_controller.core import cells, dispatch, failures, firings, leases
from tasuki_controller.core.model import Cell, Host, Node, World
from tasuki_controller.core.records import Chunk
from tasuki_proto.errors import TasukiError

FATAL_STRIKES = 5


def strike(world: World, node: Node, cell: Cell) -> None:
    """The Cell's host died, and its lease has been released."""
    if not cell.flying and firings.next_firing(world, node, cell) is None:
        return
    cell.suspects = 1 if cell.strikes >= cells.CULPRIT_STRIKES else max(1, cell.items_out)
    cell.strikes += 1
    if cell.strikes == FATAL_STRIKES:
        cell.strikes = 0
        message = (
            f"{FATAL_STRIKES} hosts died or froze while running this input, the last two with nothing else running. "
            "Look for a crash, an exit or exhausted memory in their logs."
        )
        failures.fail(world, node, cell, TasukiError("host.died", message), retryable=False)


def probe(world: World, host: Host) -> None:
    """Send the host its next suspects, once the last have come back."""
    if host.probe and host.probe.open:
        return
    host.probe = None
    while host.culprits and not host.leases:
        _try(world, host, alone=True)
    isolated = bool(host.culprits or host.probe)
    if host.isolated and not isolated:
        world.stirred.update(dict.fromkeys(host.seats))
    host.isolated = isolated
    while host.suspects and not (isolated or host.probe):
        _try(world, host, alone=False)


def _try(world: World, host: Host, *, alone: bool) -> None:
    waiting, room = (host.culprits, 1) if alone else (host.suspects, world.tuning.probe_inputs)
    seat, room_bytes = waiting[0][0], world.tuning.work_bytes
    runs, inputs = [], Chunk()
    while waiting and waiting[0][0] is seat and room > 0 and room_bytes > 0:
        _, cell = waiting.popleft()
        if cell.listed is not waiting:
            continue
        cell.listed = None
        if host.seats.get(seat.node) is not seat:
            cells.wake(world, seat.node, cell)
        elif seat.node.relay.record.paused:
            seat.node.benched[cell] = None
        elif not cell.pauses:
            room_bytes -= dispatch.add_run(world, seat.node, cell, min(room, cell.suspects), room_bytes, inputs)
            room -= cell.flying or 1
            runs.append(cell)
    if runs:
        host.probe = leases.grant(world, seat, runs, inputs, single=alone)
