"""`tasuki letters`."""

from itertools import takewhile
from typing import TYPE_CHECKING, Annotated

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.consent import confirm
from tasuki_cli.admin.options import LIMIT, After, All, Id, Json, Limit, yes_flag
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki import SyncClient
    from tasuki.client.status import ReturnedLetter

group = typer.Typer(name="letters", help="Look at, retry and drop what one shard asked and another could not do.")

Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Default: all.")]

_COLUMNS: "list[Column[ReturnedLetter]]" = [
    Column("id", lambda letter: letter.id),
    Column("sender", lambda letter: letter.sender),
    Column("action", lambda letter: f"{letter.action} {letter.name}".rstrip()),
    Column("target", lambda letter: letter.target),
    Column("returned", lambda letter: wording.moment(letter.returned_at_ms), is_minor=True),
    Column("error", lambda letter: wording.gist(letter.error), is_prose=True),
]


@group.command("list")
def list_letters(
    limit: Limit = LIMIT, after: After = None, all: All = False, controller: Address = ADDRESS, json: Json = False
) -> None:
    """List returned letters, in order of id."""
    pager = answers.Pager(json, limit, all)
    with connect(controller) as client:
        letters = client.admin.returned_letters(after=after, page_size=pager.size)
        pager.show(letters, _COLUMNS, lambda letter: letter.id, "No returned letters.")


@group.command()
def show(id: Id, controller: Address = ADDRESS, json: Json = False) -> None:
    """Show a returned letter's value and error."""
    with connect(controller) as client:
        nearby = takewhile(lambda letter: letter.id <= id, client.admin.returned_letters(after=id[:-1], page_size=16))
        letter = next((letter for letter in nearby if letter.id == id), None)
    if letter is None:
        raise _missing(f"the id {id!r}")
    answers.show(json, letter, _draw)


def _draw(letter: "ReturnedLetter") -> None:
    summary: screen.Fields = {column.title: column.read(letter) for column in _COLUMNS[:-1]}
    screen.fields({**summary, "value": wording.value(letter.value), "error": wording.error(letter.error)})


def _missing(what: str) -> TasukiError:
    return TasukiError("letter.not_found", f"no returned letter has {what}. See `tasuki letters list`.")


def _chosen(client: "SyncClient", ids: list[str] | None) -> list[str]:
    """All are listed first, since one that fails again comes back under a new id."""
    return list(dict.fromkeys(ids or (letter.id for letter in client.admin.returned_letters())))


def _report(json: bool, verb: str, count: int, ids: list[str]) -> None:
    answers.done(json, f"{verb} {terminal.count(count, 'letter')}.", count=count)
    if count < len(ids):
        raise _missing(f"{len(ids) - count:,} of those ids")


@group.command()
def retry(ids: Ids = None, controller: Address = ADDRESS, json: Json = False) -> None:
    """Send returned letters again."""
    with connect(controller) as client:
        chosen = _chosen(client, ids)
        _report(json, "Retried", client.admin.retry_returned_letters(chosen), chosen)


@group.command()
def drop(
    ids: Ids = None,
    yes: Annotated[bool, yes_flag("letters drop")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Delete returned letters."""
    with connect(controller) as client:
        chosen = _chosen(client, ids)
        confirm(f"delete {terminal.count(len(chosen), 'returned letter')}", yes)
        _report(json, "Dropped", client.admin.drop_returned_letters(chosen), chosen)
