"""`tasuki token`. These commands change a file, and need no controller; one that is running follows the file."""

from pathlib import Path
from typing import Annotated

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers
from tasuki_cli.admin.options import Json
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import flag
from tasuki_controller.access import tokens

group = typer.Typer(name="token", help="Create, list and revoke the tokens that a controller accepts.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
File = Annotated[Path, flag("tokens", "The controller's tokens file.", metavar="FILE")]

_COLUMNS: list[Column[dict[str, str]]] = [
    Column("name", lambda row: row["name"]),
    Column("role", lambda row: row["role"]),
]


@group.command()
def create(
    name: Name,
    role: Annotated[tokens.Role, flag("role", "What it may do.", of="token create")],
    file: File,
    json: Json = False,
) -> None:
    """Make a token and print it. The file gets only its hash."""
    token = tokens.create(file, name, role)
    answers.show(json, {"name": name, "role": role, "token": token}, lambda _: print(token))
    terminal.say(f"Added the {role} token {name} to {file}. Keep it now: it cannot be shown again.")


@group.command("list")
def list_tokens(file: File, json: Json = False) -> None:
    """List the tokens' names and roles."""
    rows = [{"name": entry.name, "role": entry.role} for entry in tokens.read(file)]
    answers.Pager(json, len(rows), all=True).show(rows, _COLUMNS, lambda row: row["name"], "No tokens.")


@group.command()
def revoke(name: Name, file: File, json: Json = False) -> None:
    """Remove a token. A running controller refuses it, and ends its streams, in about a second."""
    tokens.revoke(file, name)
    answers.done(json, f"Revoked the token {name}.", name=name, revoked=True)
