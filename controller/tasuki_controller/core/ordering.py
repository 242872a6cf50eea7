"""Puts the inputs of an event-time node back in the order that the relay accepted them.

Cells upstream run in parallel, so their values arrive in any order. Each carries its root and the watermark that it
was made under, which give its place. A drain that has passed every node upstream shows that all values from the roots
before its own have arrived. They are then released, and the watermark follows them.

Meanwhile they are held in sorted records, each under its first input's place. Records overlap, so releasing is a merge.
"""

from bisect import bisect_left, bisect_right
from functools import partial
from itertools import accumulate, compress, count, repeat
from operator import attrgetter, itemgetter

from tasuki_controller.core import drains, inbox, keys, watermarks
from tasuki_controller.core.model import Drain, Node, World
from tasuki_controller.core.records import Held, HeldInput, Tag

_PLACE = attrgetter("root"), attrgetter("watermark_ms"), attrgetter("emitter")
_body, _tag, _key = itemgetter(4), itemgetter(5), itemgetter(6)


def hold(world: World, node: Node, bodies: list[bytes], tags: list[Tag], routed: list[str]) -> None:
    counters = node.counters
    places = [map(part, tags) for part in _PLACE]
    inputs = sorted(zip(*places, count(counters.next_held), bodies, tags, routed or repeat(None), strict=False))
    _store(world, node, inputs)
    node.released_root = min(node.released_root, inputs[0][0])
    counters.next_held += len(bodies)
    counters.held += len(bodies)
    counters.held_bytes += sum(map(len, bodies))
    world.stirred[node] = None


def _store(world: World, node: Node, inputs: list[HeldInput]) -> None:
    """A record is a small part of a page, in roots, count and bytes, so that little of a page has to be put back."""
    most, most_bytes = world.tuning.work_inputs // 4 + 1, world.tuning.work_bytes // 128
    totals, start = list(accumulate(map(len, map(_body, inputs)), initial=0)), 0
    while start < len(inputs):
        end = min(start + most, bisect_right(totals, totals[start] + most_bytes) - 1)
        end = max(start + 1, bisect_left(inputs, (inputs[start][0] + most,), start, end))
        key = keys.held(node.id, *inputs[start][:4])
        world.store.put(key, Held(inputs[start:end]))
        node.held_from, start = min(node.held_from, key), end


def _take_page(world: World, node: Node) -> tuple[list[HeldInput], bool]:
    """The first of the inputs that have wholly arrived, and whether there are more."""
    inputs, size, more = list[HeldInput](), 0, False
    bound: tuple[int, ...] = (node.arrived_root,)
    for key, held in world.store.scan(Held, keys.owned(keys.HELD, node.id), node.held_from):
        if (place := held.inputs[0][:4]) > bound:
            break
        if more := len(inputs) >= world.tuning.work_inputs or size >= world.tuning.work_bytes:
            bound = place
            break
        inputs += held.inputs
        size += sum(map(len, map(_body, held.inputs)))
        world.store.delete(key)
        node.held_from = key
    inputs.sort()
    end = bisect_left(inputs, bound)
    _store(world, node, inputs[end:])
    return inputs[:end], more


def release(world: World, node: Node) -> None:
    """Move one page of what has wholly arrived to the node's inbox, unless that is congested."""
    if node.released_root >= node.arrived_root or node.unrouted:
        return
    page, more = _take_page(world, node) if node.counters.held else ([], False)
    bodies, tags = list(map(_body, page)), list(map(_tag, page))
    node.counters.held -= len(page)
    node.counters.held_bytes -= sum(map(len, bodies))
    if page:
        _stamp(world, node, tags)
    # One with no body is for no Cell.
    if any(bodies):
        routed = [key for key in compress(map(_key, page), bodies) if key is not None]
        inbox.append(world, node, list(filter(None, bodies)), dict(enumerate(compress(tags, bodies))), None, routed)
    if more:
        world.stir_soon(node)
        return
    node.released_root = node.arrived_root
    if node.is_source:
        watermarks.apply_advances(world, node, node.arrived_root - 1)
    else:
        node.counters.watermark_ms = max(node.counters.watermark_ms, watermarks.at_root(node, node.arrived_root - 1))
    for source in node.sources:
        readers = [other for other in node.relay.nodes.values() if source in other.sources and other is not source]
        if readers:
            watermarks.trim_history(world, source, min(reader.released_root for reader in readers))


def _stamp(world: World, node: Node, tags: list[Tag]) -> None:
    counters, roots = node.counters, [tag.root for tag in tags]
    if node.is_source:
        stamps = watermarks.stamp(world, node, [tag.event_ms for tag in tags], roots, roots)
        for tag, stamp in zip(tags, stamps, strict=True):
            tag.watermark_ms = stamp
        return
    for tag in tags:
        floor_ms = max(counters.watermark_ms, watermarks.at_root(node, tag.root - 1))
        reached_ms = min(tag.watermark_ms, watermarks.at_root(node, tag.root))
        tag.watermark_ms = counters.watermark_ms = max(floor_ms, reached_ms)


def keep_moving(world: World, node: Node) -> None:
    """Send a drain of the node's own through all that is upstream, whenever there may be something to release."""
    root = node.relay.counters.next_root
    if not node.wave and node.arrived_root < root:
        node.wave = True
        drains.move_on(world, Drain(node.relay, root, partial(_arrived, world, node, root), node))


def _arrived(world: World, node: Node, root: int) -> None:
    node.wave, node.arrived_root = False, max(node.arrived_root, root)
    world.stirred[node] = None
