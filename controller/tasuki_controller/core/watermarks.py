"""Event time: stamps each input with the watermark that it runs under, from the accepted order alone.

A first event-time node takes the running maximum of its inputs' times. Where later ones follow, it also keeps the
history of its watermark by root, the number that the relay gave the input on accepting it.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate, compress
from operator import gt

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Node, Peer, Relay, World
from tasuki_controller.core.records import ALWAYS, NEVER, Advance, Timer
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb

FUTURE_MS = 86_400_000


def future_error(event_ms: int, now_ms: int) -> TasukiError:
    return TasukiError(
        "clock.future_event",
        f"the event time {event_ms} is {(event_ms - now_ms) / FUTURE_MS:,.1f} days ahead of the clock, and would make "
        "everything after it late. Check the source, and that event_time gives milliseconds.",
    )


def new_roots(world: World, relay: Relay, count: int) -> range:
    roots = range(relay.counters.next_root, relay.counters.next_root + count)
    relay.counters.next_root = roots.stop
    world.store.put(keys.owned(keys.RELAY_COUNTERS, relay.id), relay.counters)
    return roots


def stamp(world: World, node: Node, times: list[int], places: list[int], roots: list[int]) -> list[int]:
    """The watermark after each of a first node's next inputs. `places` order them against its pending advances."""
    counters, lateness_ms, stamps = node.counters, node.settings.lateness_ms, list[int]()
    node.active_ms = world.now_ms
    while len(stamps) < len(times):
        apply_advances(world, node, places[len(stamps)])
        start = len(stamps)
        end = bisect_left(places, counters.advances[0].place, start + 1) if counters.advances else len(times)
        high = counters.watermark_ms + lateness_ms
        highs = [counters.watermark_ms]
        highs += [(high := time if time > high else high) - lateness_ms for time in times[start:end]]
        if node.keeps_history:
            rose = list(map(gt, highs[1:], highs))
            _record(world, node, list(compress(roots[start:end], rose)), list(compress(highs[1:], rose)))
        stamps += highs[1:]
        counters.watermark_ms = highs[-1]
    world.stirred[node] = None
    return stamps


def apply_advances(world: World, node: Node, place: int) -> None:
    """Every input before `place` has been stamped."""
    counters = node.counters
    while counters.advances and counters.advances[0].place <= place:
        advance = counters.advances.pop(0)
        if advance.to_ms > counters.watermark_ms:
            counters.watermark_ms = advance.to_ms
            if node.keeps_history:
                _record(world, node, [advance.root], [advance.to_ms])
        world.stirred[node] = None


def request_advance(world: World, peer: Peer, request: pb.AdvanceRequest) -> None:
    relay = world.relay(request.relay)
    first = [node for node in relay.nodes.values() if node.is_source]
    if not all(node.defined for node in relay.nodes.values()):
        message = (
            f"relay {relay.name!r} has a node that no host has served yet, so its clocks are not known. Start one."
        )
        raise TasukiError("host.unavailable", message)
    if not first:
        raise TasukiError("clock.no_event_time", f"relay {relay.name!r} has no tasklet with an event_time. Add one.")
    if abs(request.to_ms) > limits.TIME_MS:
        raise TasukiError("request.invalid", f"{request.to_ms} is not a time in epoch milliseconds.")
    _advance(world, relay, first, request.to_ms)
    world.reply(peer, pb.AdvanceResponse())


def _advance(world: World, relay: Relay, nodes: list[Node], to_ms: int) -> None:
    """It takes its place among the inputs, and applies when those before it have been stamped."""
    [root] = new_roots(world, relay, 1)
    for node in nodes:
        node.counters.advances.append(Advance(root if node.reorders else node.entry.counters.next_seq, root, to_ms))
    world.stirred.update(dict.fromkeys(relay.stages))


def advance_if_idle(world: World, node: Node) -> None:
    """With `watermark_idle_seconds`, a first node that gets no input follows the wall clock."""
    idle_ms = node.settings.tasklet.watermark_idle_seconds * 1000
    if not idle_ms or not node.is_source or node.counters.advances:
        return
    if node.counters.held or any(stage.counters.backlog for stage in node.upstream):
        node.active_ms = world.now_ms
    is_awaited = any(other.counters.event_timer_cells for other in node.relay.nodes.values() if node in other.sources)
    if is_awaited and world.now_ms - node.active_ms >= idle_ms:
        _advance(world, node.relay, [node], world.now_ms - node.settings.lateness_ms)


def _record(world: World, node: Node, roots: list[int], watermarks: list[int]) -> None:
    if roots:
        history = node.history
        # An input that was under way when the relay came to need an order has no root.
        roots = list(accumulate(roots, max, initial=history.roots[-1] if history.roots else 0))[1:]
        key = keys.timed(keys.WATERMARKS, node.id, watermarks[-1], "")
        world.store.put(key, records.Watermarks(roots, watermarks))
        history.extend(key, roots, watermarks)


def recover_history(world: World, node: Node) -> None:
    for key, steps in world.store.scan(records.Watermarks, keys.owned(keys.WATERMARKS, node.id)):
        node.history.extend(key, steps.roots, steps.watermarks)


def trim_history(world: World, node: Node, root: int) -> None:
    """Nothing will ask about a root before this one. The last step before it stays."""
    history, count = node.history, 0
    behind = bisect_left(history.roots, root)
    while history.parts and count + history.parts[0][1] < behind:
        key, size = history.parts.popleft()
        world.store.delete(key)
        count += size
    del history.roots[:count], history.watermarks[:count]


def at_root(node: Node, root: int) -> int:
    """A later node's watermark once everything from this root has passed: the least of its sources'."""
    least = NEVER
    for source in node.sources:
        history = source.history
        step = bisect_right(history.roots, root)
        least = min(least, history.watermarks[step - 1] if step else ALWAYS)
    return least


def place_firing(world: World, node: Node, timer: Timer) -> tuple[int, int]:
    """The root and the watermark that give a firing's values their place in the accepted order."""
    if not timer.is_event:
        # It comes as if it had been accepted just now.
        return new_roots(world, node.relay, 1)[0], ALWAYS
    root = timer.root
    for source in node.sources:
        history = source.history
        if (step := bisect_left(history.watermarks, timer.at_ms)) < len(history.roots):
            root = max(root, history.roots[step])
    return root, max(timer.watermark_ms, timer.at_ms - 1)
