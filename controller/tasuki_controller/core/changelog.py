"""Each Cell's log of changes. The newest changes sit in its head record, and older ones in sealed records."""

from collections.abc import Iterator

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Cell, Host, Node, World
from tasuki_proto.v1 import host_pb2 as pb


def seal(world: World, node: Node, cell: Cell) -> None:
    """Move the tail to a record of its own. The caller stores the head."""
    head = cell.head
    record = records.LogRecord(head.schema_version, node.settings.tasklet.state_codec, head.change_seq, head.tail)
    world.store.put(keys.of_cell(keys.LOG_RECORD, node.id, cell.key, head.next_record), record)
    head.next_record += 1
    head.tail = b""


def send(world: World, host: Host, token: int, node: Node, cells: list[Cell]) -> None:
    """Send a host all that it needs to rebuild these Cells, in messages of bounded size."""
    restore: pb.Restore | None = None
    size = 0
    for cell in cells:
        for schema_version, data in _read(world, node, cell):
            if restore is None:
                restore = world.to_host(host).restores.add(token=token)
            restore.keys.append(cell.key)
            restore.schema_versions.append(schema_version)
            restore.records.append(data)
            size += len(data)
            if size >= world.tuning.work_bytes:
                world.end_message(host)
                restore, size = None, 0


def _read(world: World, node: Node, cell: Cell) -> Iterator[tuple[int, bytes]]:
    head = cell.head
    for number in range(head.first_record, head.next_record):
        record = world.store.need(records.LogRecord, keys.of_cell(keys.LOG_RECORD, node.id, cell.key, number))
        yield record.schema_version, record.data
    if head.tail:
        yield head.schema_version, head.tail
