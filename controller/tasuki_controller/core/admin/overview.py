"""Answers `GetStatus` and `Explain`."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from tasuki_controller.core import outbox, returned, status
from tasuki_controller.core.admin import cells, why_letters, why_relays, why_tasks
from tasuki_controller.core.admin.findings import Findings, finding
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.runs import ledger as run_ledger
from tasuki_controller.core.tasks import ledger, requests
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb

RELAYS_SHOWN = 100
FINDINGS_SHOWN = 50
SORTS = "relay", "cell", "run", "kind", "task"


def get_status(world: World, peer: Peer, request: pb.GetStatusRequest) -> None:
    problems = chain(
        why_letters.problems(world),
        chain.from_iterable(why_relays.relay_problems(world, relay) for relay in world.relays.values()),
        chain.from_iterable(why_tasks.kind_problems(world, kind) for kind in world.kinds.values()),
    )
    response = pb.GetStatusResponse(
        shard=world.shard(),
        started_at_ms=world.started_ms,
        now_ms=world.now_ms,
        hosts=len(world.hosts),
        relays=[status.summary(world.relays[name]) for name in heapq.nsmallest(RELAYS_SHOWN, world.relays)],
        relay_count=len(world.relays),
        kinds=requests.kind_statuses(world),
        problems=islice(problems, FINDINGS_SHOWN),
        outboxes=outbox.statuses(world),
        returned_letters=returned.count(world),
    )
    world.reply(peer, response)


def explain(world: World, peer: Peer, request: pb.ExplainRequest) -> None:
    sort, _, name = request.target.partition(":")
    readings = chain(_readings(world, name, [sort]) if sort in SORTS else (), _readings(world, request.target, SORTS))
    if world.meta.shards > 1 and request.target == f"shard:{world.meta.shard}":
        readings = chain([(request.target, iter(()))])
    if (found := next(readings, None)) is None:
        message = (
            f"{request.target[:200]!r} names nothing that is kept. Give RELAY, RELAY/NODE, RELAY/NODE/KEY, RELAY/RUN, "
            "a kind of task or a task's id."
        )
        raise TasukiError("target.not_found", message)
    subject, findings = found
    shown = [*islice(findings, FINDINGS_SHOWN), *why_letters.problems(world, subject)]
    shown = shown or [finding("idle", subject, "it has nothing to do.")]
    world.reply(peer, pb.ExplainResponse(findings=shown))


def _readings(world: World, name: str, sorts: Sequence[str]) -> Iterator[tuple[str, Findings]]:
    relay_name, slash, rest = name.partition("/")
    node_name, has_key, key = rest.partition("/")
    relay = world.relays.get(relay_name)
    if "relay" in sorts and relay and not slash:
        yield f"relay:{name}", why_relays.about_relay(world, relay)
    if "cell" in sorts and relay and (node := relay.nodes.get(node_name)):
        if cell := cells.find(world, node, key) if has_key else None:
            yield f"cell:{name}", why_relays.about_cell(world, node, cell)
        elif not has_key or node.unrouted or (node.router and node.router.counters.backlog):
            # The Cell's first input may not have reached it yet.
            yield f"cell:{name}", why_relays.about_node(world, node)
    if "run" in sorts and relay and rest and (run := run_ledger.find(world, relay, [rest])[0]):
        yield f"run:{name}", why_relays.about_run(world, run)
    if "kind" in sorts and name in world.kinds:
        yield f"kind:{name}", why_tasks.about_kind(world, world.kinds[name])
    if "task" in sorts and (task := ledger.get(world, name)):
        yield f"task:{name}", why_tasks.about_task(world, task)
