"""`tasuki task`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import LIMIT, TAKES_JSON, UNWELL, After, All, Id, Json, Limit, OldestFirst
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, flag
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki import SyncClient
    from tasuki.client.status import TaskSummary, TaskTree
    from tasuki.tasks.records import Outcome, TaskState, Waiting

group = typer.Typer(name="task", help="Start, look at, signal and abort tasks.")

Value = Annotated[str, typer.Argument(metavar="[JSON]")]
Status = Literal[
    "pending", "running", "waiting", "blocked", "completing", "completed", "failed", "aborted", "faulted", "orphaned"
]

_COLUMNS: "list[Column[TaskSummary]]" = [
    Column("id", lambda task: task.id),
    Column("kind", lambda task: task.kind),
    Column("status", lambda task: task.status),
    Column("started", lambda task: wording.moment(task.started_at_ms), is_minor=True),
    Column("detail", lambda task: _detail(task), is_prose=True),
]


def _detail(task: "TaskSummary") -> str | None:
    if task.ended_at_ms:
        return wording.gist(task.error)
    return ", ".join(filter(None, ["aborting" * task.abort_requested, task.phase, wording.gist(task.error)]))


@group.command(context_settings=TAKES_JSON)
def start(
    kind: Annotated[str, typer.Argument(metavar="KIND")],
    input: Value = "null",
    id: Annotated[str | None, flag("id", "Repeating an id starts nothing.", of="task start")] = None,
    conversation: Annotated[str | None, flag("conversation", "Default: one of its own.", of="task start")] = None,
    background: Annotated[bool, flag("background", "Its conversation is idle without it.", of="task start")] = False,
    wait: Annotated[bool, flag("wait", "Go on as `task wait` does.", of="task start")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Start a task, and print its id."""
    from tasuki_cli.exchange import json_argument

    with connect(controller) as client:
        id = client.start(kind, json_argument(input), id, conversation, background)
        if wait:
            terminal.say(f"started task {id}")
            _await(client, id, None, json)
        else:
            answers.done(json, id, id=id)


@group.command("list")
def list_tasks(
    kind: Annotated[str | None, flag("kind", "Only these.", of="task list")] = None,
    status: Annotated[Status | None, flag("status", "Only these.", of="task list")] = None,
    conversation: Annotated[str | None, flag("conversation", "Only the live ones it owns.", of="task list")] = None,
    roots: Annotated[bool, flag("roots", "Leave out children.", of="task list")] = False,
    oldest_first: OldestFirst = False,
    limit: Limit = LIMIT,
    after: After = None,
    all: All = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """List tasks by id, from the last. For ids that a client made, that is newest first."""
    pager = answers.Pager(json, limit, all)
    with connect(controller) as client:
        tasks = client.admin.tasks(
            kind=kind,
            status=status,
            conversation=conversation,
            roots=roots,
            descending=not oldest_first,
            after=after,
            page_size=pager.size,
        )
        pager.show(tasks, _COLUMNS, lambda task: task.id, "No tasks.")


def _get(client: "SyncClient", id: str) -> "TaskState":
    if (task := client.get(id)) is None:
        raise TasukiError("task.not_found", f"there is no task {id!r}. See `tasuki task list`.")
    return task


@group.command()
def show(id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Show a task's input, checkpoint and outcome."""
    with connect(controller) as client:
        answers.show(json, _get(client, id), _draw)


def _draw(task: "TaskState") -> None:
    screen.fields(
        {
            "id": task.id,
            "kind": f"{task.kind}, version {task.version}",
            "status": task.status,
            "abort": "requested" if task.abort_requested else None,
            "waiting on": _wait(task.waiting) if task.waiting else None,
            "conversation": task.conversation_id + (" (background)" if task.background else ""),
            "owner": task.owner,
            "live children": task.live_children or None,
            "started": wording.moment(task.started_at_ms),
            "ended": wording.moment(task.ended_at_ms),
            "input": wording.value(task.input),
            "checkpoint": None if task.checkpoint is None else wording.value(task.checkpoint),
            "attempts": task.failed_attempts or None,
            "error": wording.error(task.blocked or task.error),
            **(_ending(task.outcome) if task.outcome else {}),
        }
    )


def _wait(waiting: "Waiting") -> str:
    left = f" ({waiting.remaining:,} left)" if waiting.remaining else ""
    names = "" if waiting.on == "tasks" else "".join(f" {name}" for name in waiting.names)
    return f"{waiting.on}{names}{left}" + (f", until {wording.moment(waiting.until_ms)}" if waiting.until_ms else "")


def _ending(outcome: "Outcome") -> screen.Fields:
    if error := outcome.error:
        return {"error": wording.error(error), "data": None if error.data is None else wording.value(error.data)}
    return {"result": wording.value(outcome.result)}


@group.command()
def tree(
    id: Id,
    limit: Annotated[int, flag("limit", "The most tasks to show.", of="task tree", min=1, max=1000)] = 200,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Show a task and all that it owns."""
    with connect(controller) as client:
        found = client.admin.task_tree(id, limit=limit)
    answers.show(json, found, _draw_tree)
    if found.more:
        terminal.say("There are more: raise --limit, or ask for the tree of a task further down.")


def _draw_tree(found: "TaskTree") -> None:
    for task in found.tasks:
        children = f"{task.live_children:,} of {task.children:,} children live" if task.live_children else None
        rest = "".join(f"  {text}" for text in (_detail(task), children) if text)
        screen.line("  " * task.depth, (task.id, "bold"), f"  {task.kind}  ", screen.status(task.status), rest)


@group.command()
def wait(
    id: Id,
    timeout: Annotated[float | None, flag("timeout", "Seconds to wait. Default: no limit.", of="task wait")] = None,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Print a task's result once it has ended. Exits with 3 unless it completed."""
    with connect(controller) as client:
        _await(client, id, timeout, json)


def _await(client: "SyncClient", id: str, timeout: float | None, json: bool) -> None:
    outcome = client.wait(id, timeout=timeout)
    if json or not outcome.error:
        answers.as_json(outcome if json else outcome.result)
    if outcome.error:
        terminal.say(f"task {id} has ended as {outcome.status}: {outcome.error}")
        raise typer.Exit(UNWELL)


@group.command()
def abort(
    id: Id,
    force: Annotated[bool, flag("force", "End what no host can run, without its cleanup.", of="task abort")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Abort a task and all that it owns. Exits with 3 if it had ended."""
    with connect(controller) as client:
        task = _get(client, id)
        client.abort(id, force)
    if task.ended_at_ms:
        answers.done(json, f"Task {id} had ended as {task.status}.", id=id, marked=False)
        raise typer.Exit(UNWELL)
    answers.done(json, f"Marked task {id} to be aborted.", id=id, marked=True)


@group.command(context_settings=TAKES_JSON)
def signal(
    id: Id,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    payload: Value = "null",
    dedupe_id: Annotated[str | None, flag("dedupe-id", "Repeating one sends nothing.", of="task signal")] = None,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Send a task a signal. Exits with 3 if it is too late for one."""
    from tasuki_cli.exchange import json_argument

    with connect(controller) as client:
        delivered = client.signal(id, name, json_argument(payload), dedupe_id)
    message = f"Sent {name} to task {id}." if delivered else f"Task {id} has its outcome, or is being aborted."
    answers.done(json, message, id=id, delivered=delivered)
    if not delivered:
        raise typer.Exit(UNWELL)


@group.command()
def retry(id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Let a blocked task try again. Exits with 3 if it is not blocked."""
    with connect(controller) as client:
        status = _get(client, id).status
        client.admin.retry_task(id)
    if status != "blocked":
        answers.done(json, f"Task {id} is {status}, not blocked.", id=id, retried=False)
        raise typer.Exit(UNWELL)
    answers.done(json, f"Task {id} is trying again.", id=id, retried=True)
