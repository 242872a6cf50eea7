"""`tasuki saga`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import LIMIT, UNWELL, After, All, Id, Json, Limit, OldestFirst
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, RelayName, flag
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki.client.outcomes import FailedHook, RunState, RunStep, RunSummary

group = typer.Typer(name="saga", help="Look at, cancel and unstick a steps relay's runs.")

Status = Literal["running", "unwinding", "stuck", "completed", "compensated"]

_COLUMNS: "list[Column[RunSummary]]" = [
    Column("id", lambda run: run.id),
    Column("status", lambda run: run.status),
    Column("started", lambda run: wording.moment(run.started_at_ms), is_minor=True),
    Column("error", lambda run: wording.gist(run.error), is_prose=True),
]
_STEPS: "list[Column[RunStep]]" = [
    Column("at", lambda step: wording.moment(step.at_ms)),
    Column("action", lambda step: step.action),
    Column("node", lambda step: step.node),
    Column("key", lambda step: wording.key(step.key)),
    Column("outputs", lambda step: wording.brief(wording.value(step.outputs)), is_prose=True),
]


@group.command("list")
def list_runs(
    relay: RelayName,
    status: Annotated[Status | None, flag("status", "Only these.", of="saga list")] = None,
    oldest_first: OldestFirst = False,
    limit: Limit = LIMIT,
    after: After = None,
    all: All = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """List runs by id, from the last. For ids that Tasuki made, that is newest first."""
    pager = answers.Pager(json, limit, all)
    with connect(controller) as client:
        runs = client.admin.runs(relay, status, after=after, descending=not oldest_first, page_size=pager.size)
        pager.show(runs, _COLUMNS, lambda run: run.id, "No runs.")


@group.command()
def show(relay: RelayName, id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Show a run and its history."""
    with connect(controller) as client:
        run = client.get_run(relay, id)
    if run is None:
        raise TasukiError("run.not_found", f"relay {relay!r} keeps no run {id!r}. See `tasuki saga list`.")
    answers.show(json, run, _draw)


def _draw(run: "RunState") -> None:
    doubts = [
        f"{_place(each.node, each.key)}, with idempotency key {each.idempotency_key}"
        + (", reconciled" if each.reconciled else "")
        for each in run.in_doubt
    ]
    screen.fields(
        {
            "id": run.id,
            "status": run.status,
            "started": wording.moment(run.started_at_ms),
            "deadline": wording.moment(run.deadline_at_ms),
            "ended": wording.moment(run.ended_at_ms),
            "waiting on": ", ".join(run.waiting_on),
            "input": wording.value(run.input),
            "outputs": list(map(wording.value, run.outputs)),
            "failed at": _place(run.error.node, run.error.key) if run.error and run.error.node else None,
            "error": wording.error(run.error),
            "in doubt": doubts,
            "stuck at": [_hook(run.stuck), *wording.error(run.stuck.error)] if run.stuck else None,
            "skipped": list(map(_hook, run.skipped)),
        }
    )
    screen.section(_STEPS, run.history)


def _place(node: str, key: str | None) -> str:
    return node if key is None else f"{node}/{key}"


def _hook(hook: "FailedHook") -> str:
    return f"{hook.action} of {_place(hook.node, hook.key)}"


@group.command()
def cancel(relay: RelayName, id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Have a run undone. Exits with 3 if it had completed."""
    with connect(controller) as client:
        cancelled = client.cancel_run(relay, id)
    message = f"Cancelled run {id}." if cancelled else f"Run {id} had completed, which is final."
    answers.done(json, message, id=id, cancelled=cancelled)
    if not cancelled:
        raise typer.Exit(UNWELL)


@group.command()
def retry(relay: RelayName, id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Give a stuck run's hook a new round of attempts."""
    with connect(controller) as client:
        client.admin.retry_run(relay, id)
    answers.done(json, f"Run {id} is trying its hook again.", id=id)


@group.command()
def skip(relay: RelayName, id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Give up on a stuck run's hook, and go on unwinding."""
    with connect(controller) as client:
        client.admin.skip_run(relay, id)
    answers.done(json, f"Run {id} goes on without that hook.", id=id)
