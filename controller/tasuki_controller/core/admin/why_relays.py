"""Why a relay, a node, a Cell or a saga run is not moving."""

from itertools import chain, islice

from tasuki_controller.core import mailbox, records, timersets
from tasuki_controller.core.admin.findings import Findings, command, count, finding, span
from tasuki_controller.core.model import Cell, Host, Node, Relay, Run, World
from tasuki_controller.core.run_records import RunStatus
from tasuki_controller.core.runs import ledger, unwinding, values, views
from tasuki_proto.v1 import host_pb2

_CELLS_SHOWN = 5
# A handler that has run for less than this is not worth a remark.
_SLOW_MS = 1000
_ADVANCE = "Send later events, call client.advance, or set watermark_idle_seconds."


def relay_problems(world: World, relay: Relay) -> Findings:
    subject = f"relay:{relay.name}"
    yield from _pause(relay)
    if (size := relay.backlog_bytes) > relay.max_backlog_bytes:
        message = f"{size:,} bytes of input are waiting, past max_backlog_bytes, so senders wait too."
        yield finding("backlog_full", subject, message, "Clear what holds its nodes up, or raise max_backlog_bytes.")
    for node in relay.nodes.values():
        yield from node_problems(world, node)
    if stuck := relay.counters.runs[RunStatus.STUCK]:
        prefix = ledger.index_key(relay, RunStatus.STUCK, "")
        ids = [key[len(prefix) :].decode() for key, _ in islice(world.store.scan(records.Mark, prefix), _CELLS_SHOWN)]
        yield from chain.from_iterable(about_run(world, run) for run in ledger.need(world, relay, ids))
        if stuck > len(ids):
            listing = command("saga list --status stuck", relay.name)
            yield finding("stuck", subject, f"{count(stuck - len(ids), 'more run')} stuck.", f"See {listing}.")
    if dead := sum(relay.counters.dead_letters.values()):
        remedy = f"See {command('dead list', relay.name)}; fix the cause, then {command('dead redrive', relay.name)}."
        yield finding("dead_letters", subject, f"{count(dead, 'input')} failed for good.", remedy)


def _pause(relay: Relay) -> Findings:
    if relay.record.paused:
        message = "the relay is paused. It accepts input, and runs none."
        yield finding("paused", f"relay:{relay.name}", message, f"Run {command('relay resume', relay.name)}.")


def about_relay(world: World, relay: Relay) -> Findings:
    yield from relay_problems(world, relay)
    for node in relay.nodes.values():
        yield from _node_waits(world, node)


def about_node(world: World, node: Node) -> Findings:
    yield from _pause(node.relay)
    yield from node_problems(world, node)
    yield from _node_waits(world, node)


def _subject(node: Node, cell: Cell | None = None) -> str:
    key = f"/{cell.key}" if cell and (node.settings.keyed or cell.key) else ""
    return f"cell:{node.relay.name}/{node.name}{key}"


def _no_host(node: Node) -> Findings:
    if not node.seats:
        message = f"no host serves tasklet {node.tasklet_name!r}; {count(node.backlog, 'input')} waiting."
        fit = " with the same state form, key rule and hooks" if node.defined else ""
        yield finding("no_host", _subject(node), message, f"Run `tasuki host APP`, for an app that has it{fit}.")


def node_problems(world: World, node: Node) -> Findings:
    yield from _no_host(node)
    for stage in filter(None, [node.router, node]):
        parked = sorted(islice(stage.parked, world.tuning.search_records), key=lambda cell: cell.status == "retrying")
        for cell in chain(parked[:_CELLS_SHOWN], islice(stage.stalled, _CELLS_SHOWN)):
            yield from _cell_problems(world, stage, cell)
        if (more := len(stage.parked) - _CELLS_SHOWN) > 0:
            message = f"{count(more, 'more Cell')} retrying, held or blocked."
            listing = command(f"cell list --status {parked[-1].status}", node.relay.name, node.name)
            yield finding(parked[-1].status, _subject(node), message, f"See {listing}.")
    for seat in node.seats:
        if seat.inputs:
            yield from _silence(world, _subject(node), seat.host)
    for cell in islice(node.full, _CELLS_SHOWN):
        yield from _full(node, cell)
    for key, error in islice(node.alerts.items(), _CELLS_SHOWN):
        subject, message = f"cell:{node.relay.name}/{node.name}/{key}", "its snapshot failed, so its log keeps growing."
        yield finding("no_snapshot", subject, message, "Keep less in one Cell's state.", error)


def _silence(world: World, subject: str, host: Host) -> Findings:
    """A host reports a slow handler itself, unless that has blocked its event loop."""
    if (ms := (host.silent_sweeps - 1) * world.tuning.sweep_ms) >= _SLOW_MS:
        message = f"host {host.hello.name!r} holds its work, and has said nothing for {span(ms)}."
        remedy = "Look for an `async def` handler that blocks. The host is cut off when timeout_seconds has passed."
        yield finding("slow", subject, message, remedy)


def _is_working(world: World, node: Node) -> bool:
    """Whether it has input besides that of its parked Cells."""
    if len(node.parked) > world.tuning.search_records:
        return any(seat.inputs for seat in node.seats)
    return node.backlog > sum(cell.depth for cell in chain(node.parked, node.entry.parked if node.router else ()))


def _node_waits(world: World, node: Node) -> Findings:
    """What is in order, though it may look like a stall."""
    if full := next((target for target, _ in node.targets if target.congested), None) if node.backlog else None:
        message = f"it waits for node {full.name!r}, which has no room for more input."
        yield finding("mailbox_full", _subject(node), message, f"See {command('why', _subject(full))}.")
    elif _is_working(world, node) and node.seats and not node.relay.record.paused:
        message = f"{count(node.backlog, 'input')} being worked through by {count(len(node.seats), 'host')}."
        yield finding("queued", _subject(node), message)
    if cells := node.counters.event_timer_cells:
        watermark = "not set" if node.counters.watermark_ms == records.ALWAYS else f"at {node.counters.watermark_ms}"
        message = f"{count(cells, 'Cell')} with event timers wait for the watermark, which is {watermark}."
        yield finding("timer", _subject(node), message, _ADVANCE)
    elif timers := node.counters.timers:
        remedy = f"See {command('cell list', node.relay.name, node.name)}."
        yield finding("timer", _subject(node), f"{count(timers, 'timer')} pending on the wall clock.", remedy)


def _running_ms(world: World, node: Node, cell: Cell) -> int:
    return world.now_ms - node.stalled[cell] + node.settings.timeout_ms if cell in node.stalled else 0


def _cell_problems(world: World, node: Node, cell: Cell) -> Findings:
    subject, setback = _subject(node, cell), cell.setback
    names = node.relay.name, node.name, *([cell.key] if node.settings.keyed else [])
    what = (
        "cells_for or event_time"
        if node.routes_to
        else "its timer"
        if setback and setback.timer is not None
        else "its input"
    )
    if cell.blocked:
        remedy = f"Start a host whose code can read it, or discard its state with {command('cell delete', *names)}."
        yield finding("blocked", subject, "no connected host can rebuild its state.", remedy, cell.blocked)
    elif setback and setback.held:
        again, skip = command("cell release", *names), command("cell release --skip", *names)
        message = f"{what} failed for good, and the Cell holds {count(cell.depth, 'input')}."
        yield finding("held", subject, message, f"Fix the cause and run {again}, or pass over it with {skip}.", setback)
    elif setback and cell.parked:
        wait = span(setback.retry_at_ms - world.now_ms)
        message = f"{what} has failed {count(setback.attempts, 'time')}, and is tried again in {wait}."
        remedy = "Fix the cause; a new host takes the next attempt."
        yield finding("retrying", subject, message, remedy, setback, setback.retry_at_ms)
    elif cell.lease and (ms := _running_ms(world, node, cell)) >= _SLOW_MS:
        message = f"its handler has been running on host {cell.lease.seat.host.hello.name!r} for {span(ms)}."
        remedy = "See what the handler waits for. It is retried when timeout_seconds has passed."
        yield finding("slow", subject, message, remedy, None, node.stalled[cell])


def _full(node: Node, cell: Cell) -> Findings:
    if cell.waiters:
        capacity = node.settings.tasklet.mailbox_capacity
        message = f"its mailbox has {count(cell.depth, 'input')} and a capacity of {capacity:,}, so its senders wait."
        remedy = "Make the handler faster, spread the load over more keys, or raise mailbox_capacity."
        yield finding("mailbox_full", _subject(node, cell), message, remedy)


def about_cell(world: World, node: Node, cell: Cell) -> Findings:
    subject = _subject(node, cell)
    yield from _pause(node.relay)
    yield from _no_host(node)
    yield from _cell_problems(world, node, cell)
    yield from _full(node, cell)
    if cell.pauses > cell.parked or (cell.depth and any(target.congested for target, _ in node.targets)):
        remedy = f"See {command('why', f'relay:{node.relay.name}')}."
        yield finding("mailbox_full", subject, "it waits for room in a mailbox downstream.", remedy)
    elif cell.lease and _running_ms(world, node, cell) < _SLOW_MS:
        host = cell.lease.seat.host
        running = finding("running", subject, f"it is running on host {host.hello.name!r}.")
        yield next(_silence(world, subject, host), running)
    elif cell.status == "queued" and node.seats and not node.relay.record.paused:
        yield finding("queued", subject, f"it has {count(cell.depth, 'input')}, and waits for its turn at a host.")
    if timers := timersets.load(world, node, cell):
        name, timer = min(timers.items(), key=lambda pair: pair[1].at_ms)
        if timer.is_event:
            yield finding("timer", subject, f"timer {name!r} waits for the watermark to reach {timer.at_ms}.", _ADVANCE)
        else:
            message = f"timer {name!r} fires in {span(timer.at_ms - world.now_ms)}."
            yield finding("timer", subject, message, until_ms=timer.at_ms)


def about_run(world: World, run: Run) -> Findings:
    relay, record = run.relay, run.record
    subject, status = f"run:{relay.name}/{record.id}", views.STATUS_NAMES[record.status]
    if record.ended_ms is not None:
        yield finding("ended", subject, f"the run is {status}.", "", record.failure)
    elif stuck := record.stuck:
        hook = "compensate" if stuck.hook == host_pb2.HOOK_COMPENSATE else "reconcile"
        retry, skip = command("saga retry", relay.name, record.id), command("saga skip", relay.name, record.id)
        remedy = f"Fix the cause and run {retry}, or undo that stage by hand and run {skip}."
        yield finding("stuck", subject, f"its unwind has stopped: {hook} failed at node {stuck.node!r}.", remedy, stuck)
    else:
        for name in views.waiting_on(run):
            yield finding("running", subject, f"the run is {status}, at node {name!r}.", "", record.failure)
            node = relay.nodes[name]
            found = [each for stage, cell in _cells_of(world, run, node) for each in about_cell(world, stage, cell)]
            yield from found or chain(_pause(relay), node_problems(world, node))


def _cells_of(world: World, run: Run, node: Node) -> list[tuple[Node, Cell]]:
    """Those that have the run's inputs or its hook, as far as that can be told without a search."""
    if run.record.hooked and node.settings.keyed:
        found = [unwinding.plan(run)[run.record.undone].steps[0].key or ""]
    elif node.settings.keys:
        found = node.settings.keys.read_all(values.inputs_of(run, node.name))[0]
    elif node.settings.keyed or node.settings.tasklet.concurrency > 1:
        busy = ((s, cell) for s in filter(None, [node.router, node]) for cell in chain(s.parked, s.stalled))
        own = (pair for pair in islice(busy, world.tuning.page_records) if _next_run(world, *pair) == run.record.id)
        return list(islice(own, _CELLS_SHOWN))
    else:
        found = [""]
    cells = (cell for key in dict.fromkeys(found) if (cell := node.cells.get(key)) and cell.depth)
    return [(node, cell) for cell in islice(cells, _CELLS_SHOWN)]


def _next_run(world: World, node: Node, cell: Cell) -> str:
    return mailbox.tags_of(node, mailbox.peek(world, node, cell, 1, 0))[0].run if cell.depth else ""
