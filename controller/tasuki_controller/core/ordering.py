"""Puts the inputs of an event-time node back in the order that the relay accepted them.

Cells upstream run in parallel, so their values arrive in any order. Each carries its root and the watermark that it
was made under, and is held in a table sorted by those. A drain that has passed every node upstream shows that all
values from the roots before its own have arrived. They are then released, and the watermark follows them.
"""

from functools import partial

from tasuki_controller.core import drains, inbox, keys, watermarks
from tasuki_controller.core.model import Drain, Node, World
from tasuki_controller.core.records import Held, Tag


def hold(world: World, node: Node, bodies: list[bytes], tags: list[Tag], routed: list[str]) -> None:
    counters = node.counters
    for index, (body, tag) in enumerate(zip(bodies, tags, strict=True)):
        key = keys.held(node.id, tag.root, tag.watermark_ms, tag.emitter, counters.next_held + index)
        world.store.put(key, Held(body, tag, routed[index] if routed else None))
        node.held_from = min(node.held_from, key)
        node.released_root = min(node.released_root, tag.root)
    counters.next_held += len(bodies)
    counters.held += len(bodies)
    counters.held_bytes += sum(map(len, bodies))
    world.stirred[node] = None


def release(world: World, node: Node) -> None:
    """Move one page of what has wholly arrived to the node's inbox, unless that is congested."""
    if node.released_root >= node.arrived_root or node.unrouted:
        return
    page, size, more = list[Held](), 0, False
    scan = world.store.scan(Held, keys.owned(keys.HELD, node.id), node.held_from) if node.counters.held else ()
    for key, held in scan:
        if held.tag.root >= node.arrived_root:
            break
        if more := len(page) >= world.tuning.work_inputs or size >= world.tuning.work_bytes:
            break
        page.append(held)
        size += len(held.body)
        world.store.delete(key)
        node.held_from = key
    node.counters.held -= len(page)
    node.counters.held_bytes -= size
    if page:
        _stamp(world, node, [held.tag for held in page])
    # One with no body is for no Cell.
    if page := [held for held in page if held.body]:
        tags = [held.tag for held in page]
        routed = [held.key for held in page if held.key is not None]
        inbox.append(world, node, [held.body for held in page], dict(enumerate(tags)), None, routed)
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
