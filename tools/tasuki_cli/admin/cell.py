"""`tasuki cell`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.consent import confirm
from tasuki_cli.admin.options import LIMIT, After, All, Json, Limit, NodeName, yes_flag
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, RelayName, flag
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki.client.status import CellHistory, CellStatus, CellSummary, PendingTimer

group = typer.Typer(name="cell", help="Look at, release and delete Cells.")

Key = Annotated[str | None, typer.Argument(metavar="[KEY]", help="None for an unkeyed node.")]
Status = Literal["idle", "queued", "running", "retrying", "held", "blocked"]

_COLUMNS: "list[Column[CellSummary]]" = [
    Column("key", lambda cell: wording.key(cell.key)),
    Column("status", lambda cell: cell.status),
    Column("changes", lambda cell: cell.change_seq),
    Column("bytes", lambda cell: cell.bytes),
    Column("backlog", lambda cell: cell.backlog),
    Column("timers", lambda cell: cell.timers),
    Column("active", lambda cell: wording.moment(cell.active_at_ms or None), is_minor=True),
]
_TIMERS: "list[Column[PendingTimer]]" = [
    Column("timer", lambda timer: timer.name),
    Column("clock", lambda timer: timer.kind),
    Column("at", lambda timer: wording.moment(timer.at_ms)),
]
_CHANGES: list[Column[tuple[int, Any]]] = [
    Column("seq", lambda pair: str(pair[0])),
    Column("change", lambda pair: wording.value(pair[1]), is_prose=True),
]


@group.command("list")
def list_cells(
    relay: RelayName,
    node: NodeName,
    prefix: Annotated[str, flag("prefix", "Only keys that start with this.", of="cell list")] = "",
    status: Annotated[Status | None, flag("status", "Only these.", of="cell list")] = None,
    limit: Limit = LIMIT,
    after: After = None,
    all: All = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """List a node's Cells, by key."""
    pager = answers.Pager(json, limit, all)
    with connect(controller) as client:
        cells = client.admin.cells(relay, node, prefix=prefix, status=status, after=after, page_size=pager.size)
        pager.show(cells, _COLUMNS, lambda cell: cell.key or "", "No Cells.")


@group.command()
def show(relay: RelayName, node: NodeName, key: Key = None, controller: Address = ADDRESS, json: Json = False) -> None:
    """Show a Cell's state, timers and next inputs."""
    import msgspec

    with connect(controller) as client:
        found = client.admin.describe_cell(relay, node, key)
        try:
            state, obstacle = client.state(relay, node, key), None
        except TasukiError as error:
            # The rest needs no host, and matters most when none can read the state.
            state, obstacle = None, error
    if json:
        answers.as_json(msgspec.structs.asdict(found) | {"state": state, "state_error": obstacle})
    else:
        _draw(found, f"unknown ({obstacle.code})" if obstacle else None if state is None else wording.value(state))


def _draw(found: "CellStatus", state: str | None) -> None:
    summary: screen.Fields = {column.title: column.read(found.cell) for column in _COLUMNS}
    screen.fields(
        {
            **summary,
            "schema": found.cell.schema_version or None,
            "host": found.host,
            "state": state,
            "next inputs": list(map(wording.value, found.inputs)),
            "attempts": found.attempts or None,
            "error": wording.error(found.error),
        }
    )
    screen.section(_TIMERS, found.timers)


@group.command()
def history(
    relay: RelayName,
    node: NodeName,
    key: Key = None,
    seq: Annotated[int | None, flag("seq", "Stop at this change. Default: the last.", of="cell history", min=0)] = None,
    limit: Limit = LIMIT,
    all: All = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Show a Cell's state at a seq, and the changes that led to it."""
    with connect(controller) as client:
        found = client.admin.cell_history(relay, node, key, seq=seq, limit=1000 if all else limit)
        changes, most = found.changes, found.seq - found.first_seq if all else min(limit, found.seq - found.first_seq)
        while 0 < len(changes) < most:
            earlier, left = found.seq - len(changes), min(most - len(changes), 1000)
            changes |= client.admin.cell_history(relay, node, key, seq=earlier, limit=left).changes
    answers.show(json, found, _draw_history)
    if changes and (earlier := found.seq - len(changes)) > found.first_seq:
        terminal.say(f"There are more: add --seq {earlier} for the next, or --all.")


def _draw_history(found: "CellHistory") -> None:
    kept = f"{found.first_seq} to {found.last_seq}"
    screen.fields({"seq": str(found.seq), "kept": kept, "state": wording.value(found.state)})
    screen.section(_CHANGES, sorted(found.changes.items(), reverse=True))


@group.command()
def release(
    relay: RelayName,
    node: NodeName,
    key: Key = None,
    skip: Annotated[bool, flag("skip", "Make the failed input a dead letter instead.", of="cell release")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Let a held Cell try its input again."""
    with connect(controller) as client:
        client.admin.release_cell(relay, node, key, skip=skip)
    outcome = "is a dead letter" if skip else "runs again"
    answers.done(json, f"Released the Cell. What failed {outcome}.", relay=relay, node=node, key=key, skipped=skip)


@group.command()
def delete(
    relay: RelayName,
    node: NodeName,
    key: Key = None,
    yes: Annotated[bool, yes_flag("cell delete")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Delete a Cell's state and timers. It keeps its waiting inputs."""
    with connect(controller) as client:
        cell = client.admin.describe_cell(relay, node, key).cell
        name = f"{relay}/{node}" + ("" if cell.key is None else f"/{cell.key}")
        confirm(f"delete the state and {terminal.count(cell.timers, 'timer')} of {name}", yes)
        client.admin.delete_cell(relay, node, key)
    answers.done(json, f"Deleted {name}.", relay=relay, node=node, key=cell.key)
