"""What the operators' commands have in common on the command line."""

from typing import Annotated, Any

import typer

from tasuki_cli.flags import flag

LIMIT = 20
# The exit status of a command that worked, and found that what it was asked about has not.
UNWELL = 3
# Lets a JSON argument be a negative number.
TAKES_JSON = {"ignore_unknown_options": True}

NodeName = Annotated[str, typer.Argument(metavar="NODE")]
Id = Annotated[str, typer.Argument(metavar="ID")]
Json = Annotated[bool, flag("json", "Print JSON; for a list, JSON Lines.")]
Limit = Annotated[int, flag("limit", "How many to show.", min=1, max=10**9, metavar="N")]
After = Annotated[str | None, flag("after", "Go on from this one.")]
All = Annotated[bool, flag("all", "Show every one, whatever the limit.")]
OldestFirst = Annotated[bool, flag("oldest-first", "Start at the other end.")]


def yes_flag(command: str) -> Any:
    return flag("yes", "Do not ask first.", of=command)
