"""Puts the inputs of an event-time node back in the order that the relay accepted them.

Cells upstream run in parallel, so their values arrive in any order. Each carries its root and the watermark that it
was made under, which give its place. A drain that has passed every node upstream shows that all values from the roots
before its own have arrived. They are then released, and the watermark follows them.

Meanwhile they are held in sorted records, each under its first input's place. Records overlap, so releasing is a merge.
"""

from bisect import bisect_left, bisect_right
from functools import partial
from itertools import accumulate, compress, count, repeat
from operator import itemgetter

from tasuki_controller.core import drains, inbox, keys, watermarks
from tasuki_controller.core.model import Drain, Node, World
from tasuki_controller.core.records import ALWAYS, Held, HeldInput, Stamps, Tag

_body = itemgetter(4)


def hold(
    world: World, node: Node, bodies: list[bytes], tags: dict[int, Tag], routed: list[str], stamps: Stamps
) -> None:
    counters, numbers = node.counters, count(node.counters.next_held)
    place = stamps.roots or repeat(0), stamps.watermarks or repeat(ALWAYS), stamps.emitters or repeat(0), numbers
    rest = bodies, stamps.times, map(tags.get, count()), routed or repeat(None)
    inputs = sorted(zip(*place, *rest, strict=False))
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
    if page:
        _admit(world, node, page)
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


def _admit(world: World, node: Node, page: list[HeldInput]) -> None:
    roots, marks, bodies, times, tags, routed = (list(map(itemgetter(part), page)) for part in (0, 1, 4, 5, 6, 7))
    node.counters.held -= len(page)
    node.counters.held_bytes -= sum(map(len, bodies))
    marks = watermarks.stamp(world, node, times, roots, roots) if node.is_source else _follow(node, roots, marks)
    # One with no body is for no Cell.
    if not all(bodies):
        columns = roots, marks, times, tags, routed, bodies
        roots, marks, times, tags, routed, bodies = (list(compress(column, bodies)) for column in columns)
    if bodies:
        tagged, cell_keys = dict(compress(enumerate(tags), tags)), [key for key in routed if key is not None]
        inbox.append(world, node, bodies, tagged, None, cell_keys, Stamps(roots, marks, [], times))


def _follow(node: Node, roots: list[int], emitted_under: list[int]) -> list[int]:
    """The watermark for each of a later node's next inputs."""
    counters, marks = node.counters, []
    for root, emitted_ms in zip(roots, emitted_under, strict=True):
        reached_ms = min(emitted_ms, watermarks.at_root(node, root))
        counters.watermark_ms = max(counters.watermark_ms, watermarks.at_root(node, root - 1), reached_ms)
        marks.append(counters.watermark_ms)
    return marks


def keep_moving(world: World, node: Node) -> None:
    """Send a drain of the node's own through all that is upstream, whenever there may be something to release."""
    root = node.relay.counters.next_root
    if not node.wave and node.arrived_root < root:
        node.wave = True
        drains.move_on(world, Drain(node.relay, root, partial(_arrived, world, node, root), node))


def _arrived(world: World, node: Node, root: int) -> None:
    node.wave, node.arrived_root = False, max(node.arrived_root, root)
    world.stirred[node] = None
