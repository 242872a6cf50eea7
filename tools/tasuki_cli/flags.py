"""The flags and arguments that several commands share."""

from typing import Annotated, Any

import typer

ADDRESS = "127.0.0.1:7411"


def flag(name: str, help: str, *, of: str = "", **more: Any) -> Any:
    """An option with its `TASUKI_*` variable. With `of`, the variable names that command and reaches no other."""
    variable = "_".join(["TASUKI", *of.split(), name]).upper().replace("-", "_")
    return typer.Option(f"--{name}", envvar=variable, help=help, **more)


RelayName = Annotated[str, typer.Argument(metavar="RELAY")]
Address = Annotated[str, flag("controller", "The controller's address.", metavar="ADDR")]
