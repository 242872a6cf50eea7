"""Each Cell's log: a snapshot, then sealed records of changes, then the newest changes, which sit in its head."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from tasuki_controller.core import keys, pages, records
from tasuki_controller.core.model import Cell, Host, Node, World
from tasuki_proto.v1 import host_pb2 as pb

# A kind, a schema version, the change seq after it, and its bytes.
Entry = tuple[pb.RecordKind.ValueType, int, int, bytes]

_RECORDS_PER_READ = 256


def size(head: records.Head) -> int:
    return head.log_bytes + (head.snapshot.size if head.snapshot else 0)


def seal(world: World, node: Node, cell: Cell) -> None:
    """Move the tail to a record of its own. The caller stores the head."""
    head = cell.head
    record = records.LogRecord(head.schema_version, node.settings.tasklet.state_codec, head.change_seq, head.tail)
    world.store.put(keys.of_cell(keys.LOG_RECORD, node.id, cell.key, head.next_record), record)
    head.next_record += 1
    head.tail = b""


def seal_pages(world: World, node: Node, cell: Cell, changes: list[bytes]) -> int:
    """Log all but the last page of these, so that no record is more than a host can read. Returns how many that was."""
    *full, last = pages.spans(world, map(len, changes))
    head = cell.head
    for span in full:
        data = b"".join(changes[span])
        head.change_seq += span.stop - span.start
        head.log_bytes += len(data)
        head.tail += data
        seal(world, node, cell)
    return int(last.start)


def erase(world: World, node: Node, cell: Cell) -> None:
    """Delete the whole log, but not the chunks of a snapshot on its way. The caller stores the head."""
    head = cell.head
    for number in range(head.first_record, head.next_record):
        world.store.delete(keys.of_cell(keys.LOG_RECORD, node.id, cell.key, number))
    head.first_record, head.log_bytes, head.tail = head.next_record, 0, b""
    if snapshot := head.snapshot:
        for number in range(snapshot.first_chunk, snapshot.next_chunk):
            world.store.delete(keys.of_cell(keys.SNAPSHOT_CHUNK, node.id, cell.key, number))
        snapshot.first_chunk = snapshot.next_chunk


def send(world: World, host: Host, token: int, node: Node, cells: list[Cell]) -> int:
    """Send a host all that it needs to rebuild these Cells. Returns the bytes."""
    return send_records(world, host, token, ((cell.key, entry) for cell in cells for entry in _read(world, node, cell)))


def send_records(world: World, host: Host, token: int, entries: Iterable[tuple[str, Entry]]) -> int:
    cell_keys: list[str] = []
    waiting: list[Entry] = []
    total = sent = 0
    for key, entry in entries:
        cell_keys.append(key)
        waiting.append(entry)
        total += len(entry[3])
        if total - sent >= world.tuning.work_bytes:
            _add_restore(world, host, token, cell_keys, waiting)
            world.end_message(host)
            cell_keys, waiting, sent = [], [], total
    if waiting:
        _add_restore(world, host, token, cell_keys, waiting)
    return total


def _add_restore(world: World, host: Host, token: int, cell_keys: list[str], entries: list[Entry]) -> None:
    kinds, versions, seqs, data = zip(*entries, strict=True)
    restores = world.to_host(host).restores
    restores.add(token=token, keys=cell_keys, kinds=kinds, schema_versions=versions, change_seqs=seqs, records=data)


def _read(world: World, node: Node, cell: Cell) -> Iterator[Entry]:
    head = cell.head
    if snapshot := head.snapshot:
        kind = pb.RECORD_KIND_SEED if snapshot.seed else pb.RECORD_KIND_SNAPSHOT
        for number in range(snapshot.first_chunk, snapshot.next_chunk):
            chunk = world.store.need(records.Blob, keys.of_cell(keys.SNAPSHOT_CHUNK, node.id, cell.key, number))
            yield kind, snapshot.schema_version, snapshot.change_seq, chunk.data
    for first in range(head.first_record, head.next_record, _RECORDS_PER_READ):
        numbers = range(first, min(first + _RECORDS_PER_READ, head.next_record))
        wanted = [keys.of_cell(keys.LOG_RECORD, node.id, cell.key, number) for number in numbers]
        for version, group in groupby(world.store.need_many(records.LogRecord, wanted), lambda r: r.schema_version):
            yield from _joined(version, list(group), world.tuning.work_bytes)
    if head.tail:
        yield pb.RECORD_KIND_CHANGES, head.schema_version, head.change_seq, head.tail


def _joined(version: int, run: list[records.LogRecord], most_bytes: int) -> Iterator[Entry]:
    """A log written one call at a time has many small records, and a host folds a few large ones faster."""
    datas = [record.data for record in run]
    if sum(map(len, datas)) <= most_bytes:
        yield pb.RECORD_KIND_CHANGES, version, run[-1].change_seq, b"".join(datas)
    else:
        yield from ((pb.RECORD_KIND_CHANGES, version, record.change_seq, record.data) for record in run)
