"""Replaces a Cell's log with a snapshot from its host.

A snapshot is a run with no inputs, so it is fenced like any other and the log stands still meanwhile. Its chunks are
stored beside the old log as they come. One write of the head then makes them the log.
"""

from tasuki_controller.core import changelog, keys, leases, records
from tasuki_controller.core.model import Cell, Host, Node, Seat, World, violation
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb

ALERTS_KEPT = 20


def is_worthwhile(cell: Cell) -> bool:
    """Waiting for half the last snapshot's size keeps the cost of a growing state in proportion to its changes."""
    head = cell.head
    return head.log_bytes >= max(cell.snapshot_after, head.snapshot.size // 2 if head.snapshot else 0)


def solicit(world: World, seat: Seat, cells: list[Cell]) -> None:
    for cell in cells:
        # Until it succeeds. A snapshot that fails, or kills its host, must not be asked for over and over.
        cell.compacting, cell.snapshot_after, cell.flying = False, 2 * cell.head.log_bytes + 1, 0
        cell.plan = None
    abandon(world, seat.node, cells)
    leases.grant(world, seat, cells, records.Chunk(), snapshot=True)


def abandon(world: World, node: Node, cells: list[Cell]) -> None:
    """No more chunks will come for any snapshot that these Cells have begun."""
    for cell in cells:
        if discard_staged(world, node, cell):
            world.store.put(cell.head_key, cell.head)


def discard_staged(world: World, node: Node, cell: Cell) -> bool:
    """Delete what an interrupted snapshot left. Returns whether the head must be stored."""
    snapshot = cell.head.snapshot
    if snapshot is None or not snapshot.staged_chunks:
        return False
    for number in range(snapshot.next_chunk, snapshot.next_chunk + snapshot.staged_chunks):
        world.store.delete(keys.of_cell(keys.SNAPSHOT_CHUNK, node.id, cell.key, number))
    snapshot.staged_chunks = snapshot.staged_size = 0
    return True


def receive(world: World, host: Host, chunk: pb.SnapshotChunk) -> None:
    lease, holders = leases.holders(host, chunk.lease, [chunk.key])
    if lease is None or (cell := holders[0]) is None:
        return
    node, staged = lease.seat.node, cell.head.snapshot.staged_size if cell.head.snapshot else 0
    if not lease.snapshot or not chunk.data:
        raise violation("a snapshot chunk was not asked for, or is empty")
    if (size := staged + len(chunk.data)) > limits.SNAPSHOT_BYTES:
        raise limits.exceeded("a Cell's snapshot, so far,", size, limits.SNAPSHOT_BYTES)
    _stage(world, node, cell, chunk.data)
    if chunk.last:
        _install(world, node, cell, lease.seat.versions[-1], seed=False)
        cell.snapshot_after = 0
        node.counters.snapshots += 1
        node.alerts.pop(cell.key, None)
        world.stirred[node] = None
    world.store.put(cell.head_key, cell.head)


def seed(world: World, node: Node, cell: Cell, state: bytes) -> None:
    """Give a new Cell its first state. The caller stores the head."""
    _stage(world, node, cell, state)
    _install(world, node, cell, node.settings.versions[-1], seed=True)


def _stage(world: World, node: Node, cell: Cell, data: bytes) -> None:
    snapshot = cell.head.snapshot = cell.head.snapshot or records.Snapshot()
    key = keys.of_cell(keys.SNAPSHOT_CHUNK, node.id, cell.key, snapshot.next_chunk + snapshot.staged_chunks)
    world.store.put(key, records.Blob(data))
    snapshot.staged_chunks += 1
    snapshot.staged_size += len(data)


def _install(world: World, node: Node, cell: Cell, version: int, *, seed: bool) -> None:
    changelog.erase(world, node, cell)
    head, old = cell.head, cell.head.snapshot
    assert old is not None
    first, codec = old.next_chunk, node.settings.tasklet.state_codec
    head.snapshot = records.Snapshot(
        first, first + old.staged_chunks, old.staged_size, version, codec, head.change_seq, seed
    )
    head.oldest_version = head.schema_version = version


def alert(world: World, node: Node, cell: Cell, error: TasukiError) -> None:
    world.notices.append(f"Cell {cell.key!r} of node {node.name!r} in relay {node.relay.name!r} keeps its log: {error}")
    if cell.key in node.alerts or len(node.alerts) < ALERTS_KEPT:
        node.alerts[cell.key] = error
