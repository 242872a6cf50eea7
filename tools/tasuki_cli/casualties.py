"""How `tasuki run` shows the inputs that did not get through."""

import msgspec

from tasuki import Client, DeadLetter, RunState
from tasuki.client.operations import Operations
from tasuki.tasks.records import TaskStatus
from tasuki_proto.v1 import admin_pb2

SHOWN = 5
_TROUBLED: list[TaskStatus] = ["faulted", "blocked"]


def dead_letter(letter: DeadLetter) -> str:
    place = _place(letter.node, letter.key)
    return f"dead letter {letter.id}{place}: {letter.code}\n{_row(letter.input)}\n{letter.error}"


def obstacles(status: admin_pb2.DescribeRelayResponse) -> list[str]:
    """Nothing in this process could release a Cell, serve a missing node or resume a relay, so no wait would end."""
    found = []
    for node in status.nodes:
        stuck = [cell for cell in node.parked if cell.reason != admin_pb2.PARK_REASON_RETRYING]
        if stuck:
            word = "held" if stuck[0].reason == admin_pb2.PARK_REASON_HELD else "blocked"
            error = stuck[0].error
            found.append(f"Cell {stuck[0].key!r} of {node.name} is {word}: {error.code}: {error.message}")
        elif node.backlog and not node.hosts:
            found.append(f"this app does not serve node {node.name}; use `tasuki controller` and its hosts")
    if status.paused and any(node.backlog for node in status.nodes):
        found.append("the relay is paused; use `tasuki controller` and `tasuki relay resume`")
    return found


async def stuck_ids(operations: Operations, relay: str) -> set[str]:
    return {run.id async for page in operations.runs(relay, "stuck") for run in page}


async def undone_runs(operations: Operations, relay: str, since_ms: int, stuck_before: set[str]) -> list[str]:
    """The first few that have got stuck or been compensated since then."""
    shown: list[str] = []
    for status in "stuck", "compensated":
        async for page in operations.runs(relay, status):
            recent = [
                run.id for run in page if (run.ended_at_ms or since_ms) >= since_ms and run.id not in stuck_before
            ]
            for id in recent[: SHOWN - len(shown)]:
                if run := await operations.get_run(relay, id, object):
                    shown.append(_run(run))
            if len(shown) == SHOWN:
                return shown
    return shown


async def blocked_ids(client: Client) -> set[str]:
    return {task.id async for task in client.admin.tasks(status="blocked")}


async def latest(client: Client, relay: str, since_ms: int) -> list[str]:
    """A few of the relay's dead letters and undone runs since then."""
    shown: list[str] = []
    async for letter in client.admin.dead_letters(relay, descending=True, page_size=SHOWN):
        if len(shown) == SHOWN or letter.failed_at_ms < since_ms:
            break
        shown.append(dead_letter(letter))
    if (await client.admin.describe_relay(relay)).steps:
        shown += await undone_runs(client.operations, relay, since_ms, set())
    return shown


async def troubled_tasks(client: Client, since_ms: int, blocked_before: set[str]) -> list[str]:
    """The first few that have faulted or been blocked since then."""
    shown: list[str] = []
    for status in _TROUBLED:
        async for summary in client.admin.tasks(status=status):
            if len(shown) == SHOWN:
                return shown
            is_new = summary.ended_at_ms >= since_ms if summary.ended_at_ms else summary.id not in blocked_before
            task = await client.get(summary.id) if is_new else None
            if task and (error := task.outcome.error if task.outcome else task.blocked):
                heading = f"task {task.id} of kind {task.kind} is {status}: {error.code}"
                shown.append(f"{heading}\n{_row(task.input, 'input')}\n{error.message}")
    return shown


def _run(run: RunState) -> str:
    error = run.stuck.error if run.stuck else run.error
    assert error is not None
    place = _place(error.node, error.key)
    return f"run {run.id} is {run.status}{place}: {error.code}\n{_row(run.input)}\n{error.message}"


def _place(node: str | None, key: str | None) -> str:
    return ("" if node is None else f" at node {node}") + ("" if key is None else f", key {key!r}")


def _row(value: object, label: str = "row") -> str:
    return f"  {label}: {msgspec.json.encode(value).decode():.2000}"
