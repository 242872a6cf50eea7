"""Puts inputs into a relay's first inboxes."""

from collections.abc import Sequence

from tasuki_controller.core import calls, inbox, traces, watermarks
from tasuki_controller.core.model import Relay, Sender, World
from tasuki_controller.core.records import Answer, Stamps, Tag
from tasuki_controller.core.runs import ledger, starts


def enter(
    world: World,
    relay: Relay,
    bodies: list[bytes],
    tags: dict[int, Tag],
    sender: Sender | None,
    traceparents: Sequence[str] = (),
) -> None:
    if traceparents:
        traces.on_inputs(world, relay, tags, traceparents)
    if len(relay.roots) > 1:
        for tag in tags.values():
            if tag.session:
                calls.step(world, relay, tag, len(relay.roots), Answer())
    stamps = Stamps(list(watermarks.new_roots(world, relay, len(bodies))), [], [], []) if relay.reordering else None
    for node in relay.roots:
        inbox.append(world, node, bodies, tags, sender, (), stamps)


def send(world: World, relay: Relay, body: bytes, run_id: str = "", traceparent: str = "") -> None:
    """For a task or a schedule, which never waits for room."""
    if not relay.wirings:
        enter(world, relay, [body], {}, None, [traceparent])
        return
    run_id = run_id or f"{world.meta.store_id}-{world.token():x}"
    if ledger.find(world, relay, [run_id]) == [None]:
        starts.Opener(world, relay, relay.graph.deadline_seconds).open(run_id, body)
        enter(world, relay, [body], {0: Tag(run=run_id)}, None, [traceparent])


def call(
    world: World, relay: Relay, body: bytes, task_id: str, output: str, traceparent: str, shard: int | None = None
) -> None:
    """The answer goes to `world.call_answers`. In a steps relay, the run has the task's id."""
    if relay.wirings:
        send(world, relay, body, task_id, traceparent)
        [run] = ledger.need(world, relay, [task_id])
        run.record.answers, run.record.caller_shard = output, shard
        ledger.save(world, run)
    else:
        enter(world, relay, [body], {0: Tag(calls.of_task(task_id, shard), 0, output)}, None, [traceparent])
