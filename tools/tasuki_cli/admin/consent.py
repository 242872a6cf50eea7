"""Asks before data is destroyed."""

import sys

import typer

from tasuki_cli import terminal


def confirm(action: str, yes: bool) -> None:
    """Only a terminal can answer. What comes down a pipe may be meant for something else."""
    if yes:
        return
    if not _is_interactive():
        terminal.say(f"This would {action}. Nothing was done; add --yes to go ahead.")
        raise typer.Exit(2)
    typer.confirm(terminal.as_line(f"This will {action}. Go ahead?"), abort=True, err=True)


def _is_interactive() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()
