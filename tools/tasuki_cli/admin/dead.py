"""`tasuki dead`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.consent import confirm
from tasuki_cli.admin.options import LIMIT, All, Json, Limit, OldestFirst, yes_flag
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, RelayName, flag
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki import DeadLetter

group = typer.Typer(name="dead", help="Look at, redrive and drop dead letters.")

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...", help="Default: all.", min=1)]

_COLUMNS: "list[Column[DeadLetter]]" = [
    Column("id", lambda letter: str(letter.id)),
    Column("node", lambda letter: letter.node),
    Column("key", lambda letter: wording.key(letter.key)),
    Column("failed", lambda letter: wording.moment(letter.failed_at_ms), is_minor=True),
    Column("error", lambda letter: wording.one_line(letter.code, letter.error), is_prose=True),
]


@group.command("list")
def list_letters(
    relay: RelayName,
    oldest_first: OldestFirst = False,
    limit: Limit = LIMIT,
    after: Annotated[int | None, flag("after", "Go on from this one.", min=1)] = None,
    all: All = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """List a relay's dead letters, newest first."""
    pager = answers.Pager(json, limit, all)
    with connect(controller) as client:
        letters = client.admin.dead_letters(relay, after=after or 0, descending=not oldest_first, page_size=pager.size)
        pager.show(letters, _COLUMNS, lambda letter: str(letter.id), "No dead letters.")


@group.command()
def show(
    relay: RelayName,
    id: Annotated[int, typer.Argument(metavar="ID", min=1)],
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Show a dead letter's input and traceback."""
    with connect(controller) as client:
        letter = next(client.admin.dead_letters(relay, after=id - 1, page_size=1), None)
    if letter is None or letter.id != id:
        raise _missing(relay, f"dead letter {id}")
    answers.show(json, letter, _draw)


def _draw(letter: "DeadLetter") -> None:
    summary: screen.Fields = {column.title: column.read(letter) for column in _COLUMNS[:-1]}
    error = wording.error(TasukiError(letter.code, letter.error))
    screen.fields({**summary, "attempts": letter.attempts, "input": wording.value(letter.input), "error": error})


def _missing(relay: str, what: str) -> TasukiError:
    return TasukiError("dead_letter.not_found", f"relay {relay!r} does not have {what}. See `tasuki dead list`.")


def _report(json: bool, verb: str, count: int, relay: str, ids: list[int] | None) -> None:
    answers.done(json, f"{verb} {terminal.count(count, 'dead letter')}.", count=count)
    if ids and count < len(set(ids)):
        raise _missing(relay, f"{len(set(ids)) - count:,} of those dead letters")


@group.command()
def redrive(relay: RelayName, ids: Ids = None, controller: Address = ADDRESS, json: Json = False) -> None:
    """Send dead letters back to the nodes where they failed."""
    with connect(controller) as client:
        _report(json, "Redrove", client.redrive(relay, ids or None), relay, ids)


@group.command()
def drop(
    relay: RelayName,
    ids: Ids = None,
    yes: Annotated[bool, yes_flag("dead drop")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Delete dead letters."""
    with connect(controller) as client:
        kept = sum(node.dead_letters for node in client.admin.describe_relay(relay).nodes.values())
        which = f"{len(set(ids)):,}" if ids else "all"
        confirm(f"delete {which} of the {terminal.count(kept, 'dead letter')} in {relay}", yes)
        _report(json, "Dropped", client.admin.drop_dead_letters(relay, ids or None), relay, ids)
