"""A relay's outputs: logs with offsets, read in pages, and trimmed by age but never past a reader's cursor."""

from collections.abc import Iterator
from functools import partial
from itertools import repeat
from operator import add

from tasuki_controller.core import keys, pages, records
from tasuki_controller.core.model import Output, Peer, World
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb


def append(world: World, output: Output, values: list[bytes], cell_keys: list[str]) -> None:
    """`cell_keys` has one key per value, or none from an unkeyed node."""
    spans = [slice(None)]
    if _size(values, cell_keys) > world.tuning.page_bytes:
        key_sizes = map(len, map(str.encode, cell_keys)) if cell_keys else repeat(0)
        spans = pages.spans(world, map(add, map(len, values), key_sizes))
    for span in spans:
        segment = records.OutputSegment(world.now_ms, values[span], cell_keys[span])
        output.counters.end += len(segment.values)
        world.store.put(keys.numbered(keys.OUTPUT_SEGMENT, output.id, output.counters.end), segment)
    _save(world, output)
    for follower in output.followers.values():
        world.at(world.now_ms, follower)
    output.followers.clear()


def _size(values: list[bytes], cell_keys: list[str]) -> int:
    return sum(map(len, values)) + len("".join(cell_keys).encode()) + pages.ROW_BYTES * len(values)


def _save(world: World, output: Output) -> None:
    world.store.put(keys.owned(keys.OUTPUT_COUNTERS, output.id), output.counters)


def _segments(world: World, output: Output, offset: int) -> Iterator[tuple[bytes, records.OutputSegment]]:
    """From the one that holds `offset`."""
    start = keys.numbered(keys.OUTPUT_SEGMENT, output.id, offset + 1)
    return world.store.scan(records.OutputSegment, keys.owned(keys.OUTPUT_SEGMENT, output.id), start)


def read(world: World, peer: Peer, request: pb.ReadRequest) -> None:
    output = world.relay(request.relay).output(request.output)
    counters = output.counters
    start = request.start if request.HasField("start") else counters.cursors.get(request.reader, counters.start)
    _check_offset(output, start)
    if request.reader and start < counters.cursors.get(request.reader, counters.end + 1):
        _set_cursor(world, output, request.reader, start)
    if start < counters.end or not request.wait:
        _send_page(world, peer, output, start)
        return
    output.followers[peer] = partial(_send_page, world, peer, output, start)
    world.on_close[peer] = partial(_unfollow, output, peer)


def _unfollow(output: Output, peer: Peer) -> None:
    output.followers.pop(peer, None)


def _check_offset(output: Output, offset: int) -> None:
    start, end = output.counters.start, output.counters.end
    if offset < start:
        message = f"output {output.name!r} no longer has offset {offset}; it starts at {start}. Read from there."
        raise TasukiError("output.trimmed", message)
    if offset > end:
        message = (
            f"output {output.name!r} has not reached offset {offset}; it ends at {end}. Read from there or before."
        )
        raise TasukiError("output.bad_offset", message)


def _send_page(world: World, peer: Peer, output: Output, start: int) -> None:
    try:
        _check_offset(output, start)
    except TasukiError as error:
        world.reply(peer, error)
        return
    response = pb.ReadResponse(start=start, end=output.counters.end)
    count = size = 0
    for index, (key, segment) in enumerate(_segments(world, output, start)):
        skip = len(segment.values) - (keys.last_number(key) - start - count)
        values = segment.values[skip:]
        # No segment is larger than a page, unless it is one value.
        if (size := size + _size(values, segment.keys[skip:])) > world.tuning.page_bytes and count:
            break
        response.values.extend(values)
        response.keys.extend(segment.keys[skip:] if segment.keys else [""] * len(values))
        if not segment.keys:
            response.unkeyed.extend(range(count, count + len(values)))
        count += len(values)
        if max(index, count // 16) >= world.tuning.page_records:
            break
    world.reply(peer, response)


def move_cursor(world: World, peer: Peer, request: pb.MoveCursorRequest) -> None:
    output = world.relay(request.relay).output(request.output)
    _check_offset(output, request.offset)
    _set_cursor(world, output, request.reader, request.offset)
    world.reply(peer, pb.MoveCursorResponse())


def _set_cursor(world: World, output: Output, reader: str, offset: int) -> None:
    if not reader:
        raise TasukiError("request.invalid", "only a named reader has a cursor. Give the reader a name.")
    if reader not in output.counters.cursors:
        limits.check_count(f"named readers of {output.name!r}", len(output.counters.cursors) + 1, limits.READERS)
    output.counters.cursors[reader] = offset
    _save(world, output)


def drop_cursor(world: World, output: Output, reader: str) -> None:
    output.counters.cursors.pop(reader, None)
    _save(world, output)


def delete(world: World, output: Output) -> None:
    for peer in output.followers:
        world.reply(peer, TasukiError("relay.not_found", f"the relay of output {output.name!r} has been deleted."))
    for table in keys.OUTPUT_COUNTERS, keys.OUTPUT_SEGMENT:
        world.store.wipe(keys.owned(table, output.id))


def trim(world: World, output: Output) -> bool:
    """Delete some segments that are old and that every reader has passed; return whether there are more."""
    counters, cutoff_ms = output.counters, world.now_ms - output.retention_ms
    passed = min(counters.cursors.values(), default=counters.end)
    if passed <= counters.start or (output.oldest_ms is not None and output.oldest_ms > cutoff_ms):
        return False
    budget = 16 * world.tuning.page_bytes
    for key, segment in _segments(world, output, counters.start):
        output.oldest_ms = segment.at_ms
        if segment.at_ms > cutoff_ms or keys.last_number(key) > passed:
            break
        world.store.delete(key)
        counters.start = keys.last_number(key)
        _save(world, output)
        budget -= sum(map(len, segment.values)) + 64 * len(segment.values) + limits.KIB
        if budget <= 0:
            return True
    return False
