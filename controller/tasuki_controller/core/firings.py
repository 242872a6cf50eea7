"""Which timers fire in a run, and in what order.

A run's items are its inputs and its firings. Before each input come the event timers that its watermark has reached,
by time and then name; after the last, those up to the run's horizon; then the wall timers. The host keeps to that
order while the run sets and cancels timers, so a Cell can close many windows in one round trip.
"""

from bisect import bisect_left

import msgspec

from tasuki_controller.core import clocks, mailbox, timersets
from tasuki_controller.core.model import Cell, Node, Plan, World
from tasuki_controller.core.records import ALWAYS, NEVER, Chunk, Tag, Timer
from tasuki_proto import timers as timer_names
from tasuki_proto.v1 import host_pb2 as pb


def may_fire(node: Node, cell: Cell) -> bool:
    """Whether the Cell's next run needs a `plan`. The clocks may not have noticed it yet."""
    cell.plan = None
    if cell.head.timers is None:
        return False
    clocks.notice(node, cell)
    # After a restart, a spilled input or a firing that is to be retried may be ahead of the clocks.
    return cell.due or cell.spill is not None or (cell.setback is not None and cell.setback.timer is not None)


def plan(world: World, node: Node, cell: Cell, run: Chunk, most_bytes: int) -> tuple[int, int]:
    """Decide a due Cell's firings. Returns how many of `run`'s inputs go with them, and the firings' bytes."""
    count, rung_ms = len(run.seqs), ALWAYS
    event: list[tuple[int, str]] = []
    wall: list[tuple[int, str]] = []
    retried = cell.setback.timer if cell.setback else None
    if retried is not None and not (timers := timersets.load_named(world, node, cell, [retried]))[retried].is_event:
        # Its attempts are counted for the first item, so nothing may go before it.
        count, horizon_ms, wall = 0, ALWAYS, [(timers[retried].at_ms, retried)]
    else:
        if cell.ringing:
            count = bisect_left(run.seqs, cell.ringing[1])
            if count < len(run.seqs) or count == cell.depth:
                rung_ms = cell.ringing[0]
        horizon_ms = _horizon(node, cell, run, count)
        timers = timersets.load(world, node, cell, rung_ms, horizon_ms)
        for name, timer in timers.items():
            if timer.at_ms <= (horizon_ms if timer.is_event else rung_ms):
                (event if timer.is_event else wall).append((timer.at_ms, name))
        event.sort()
        wall.sort()

    firings: list[tuple[str, Timer, bytes]] = []
    size = 0
    for at_ms, name in event + wall:
        if firings and (size >= most_bytes or len(firings) >= world.tuning.work_inputs):
            if len(firings) < len(event):
                # Only what comes before the first timer left out can run.
                horizon_ms, watermarks = event[len(firings) - 1][0], node.inbox.stamps.watermarks
                count = bisect_left(run.seqs, at_ms, hi=count, key=watermarks.__getitem__)
                horizon_ms = max(horizon_ms, watermarks[run.seqs[count - 1]]) if count else horizon_ms
            break
        timer = timers[name]
        payload = timersets.payload(world, node, cell, name, timer)
        firings.append((name, timer, payload))
        size += len(payload) + len(name)
    cell.plan = Plan(horizon_ms, firings)
    return count, size


def _horizon(node: Node, cell: Cell, run: Chunk, count: int) -> int:
    """A timer that is later than the watermark of the Cell's next input must wait for that input."""
    watermarks = node.inbox.stamps.watermarks
    if count == cell.depth:
        # After a restart, a spilled input may be ahead of the node's clock.
        return max(node.event.now_ms, watermarks[run.seqs[-1]]) if count else node.event.now_ms
    return watermarks[run.seqs[min(count, len(run.seqs) - 1)]]


def describe(node: Node, runs: list[Cell], inputs: Chunk, work: pb.Work) -> int:
    """Add the clocks and the firings to a timed node's work. Returns the firings' bytes."""
    if is_event := node.settings.tasklet.event_time:
        watermarks = node.inbox.stamps.watermarks.of(inputs.seqs)
        work.event_times.extend(node.inbox.stamps.times.of(inputs.seqs))
        work.watermarks.extend(watermarks)
    position, size, horizons, now_ms, add = 0, 0, [], node.event.now_ms, work.timers.add
    for run, cell in enumerate(runs):
        position += cell.flying
        if cell.plan is None:
            last_ms = watermarks[position - 1] if is_event else ALWAYS
            cell.plan = Plan(now_ms if now_ms > last_ms and cell.flying == cell.depth else last_ms, [])
        horizons.append(cell.plan.horizon_ms)
        for name, timer, payload in cell.plan.firings:
            # Assigning is faster than giving keywords, and defaults can be passed over.
            sent = add()
            sent.at, sent.name, sent.time_ms, sent.payload, sent.cause = run, name, timer.at_ms, payload, timer.cause
            sent.kind = pb.TIMER_KIND_EVENT if timer.is_event else pb.TIMER_KIND_WALL
            if timer.traceparent:
                sent.traceparent = timer.traceparent
            size += len(name) + len(payload) + 64
    work.horizons.extend(horizons)
    return size


def next_firing(world: World, node: Node, cell: Cell) -> str | None:
    """The timer that is the next item of the Cell's run, if that is not an input. `flying` counts the inputs left."""
    if cell.plan is None or cell.head.timers is None:
        return None
    timers, limit_ms = timersets.load(world, node, cell), cell.plan.horizon_ms
    if cell.flying:
        first = mailbox.peek(world, node, cell, 1, 0)
        limit_ms = node.inbox.stamps.watermarks[first.seqs[0]]
    at_ms, name = min(((t.at_ms, name) for name, t in timers.items() if t.is_event), default=(NEVER, ""))
    if at_ms <= limit_ms:
        return name
    waiting = (name for name, timer, _ in cell.plan.firings if not timer.is_event and timers.get(name) == timer)
    return None if cell.flying else next(waiting, None)


def as_input(world: World, node: Node, cell: Cell, name: str, timer: Timer) -> tuple[bytes, Tag]:
    """A firing in the form that a dead letter keeps, and that a redrive sends."""
    payload = msgspec.Raw(timersets.payload(world, node, cell, name, timer))
    kind = "event" if timer.is_event else "wall"
    body = msgspec.json.encode({"name": name, "kind": kind, "scheduled_at": timer.at_ms, "payload": payload})
    origin = world.idempotency_key(timer_names.origin(node.id, timer.cause, name))
    return body, Tag(origin=origin, firing_key=cell.key, traceparent=timer.traceparent)


def discard(world: World, node: Node, cell: Cell, name: str) -> Chunk:
    """Take away a timer whose firing has failed for good."""
    before = timersets.load_named(world, node, cell, [name])
    body, tag = as_input(world, node, cell, name, before[name])
    timersets.store(world, node, cell, before, {other: timer for other, timer in before.items() if other != name})
    world.store.put(cell.head_key, cell.head)
    clocks.notice(node, cell)
    return Chunk([-1], [body], {-1: tag})
