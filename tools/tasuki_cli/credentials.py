"""The flags for a token and TLS, which every command that takes `--controller` is given."""

import functools
import inspect
import os
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from tasuki_cli.flags import flag

if TYPE_CHECKING:
    from tasuki_proto.targets import Credentials

_FLAGS = {
    "token": ("TOKEN", "The token. Prefer its variable or a file: other users can see a command line."),
    "token_file": ("FILE", "A file that holds the token."),
    "ca": ("FILE", "The CA that signed the controller's certificate. Turns TLS on for loopback too."),
    "client_cert": ("FILE", "A certificate, for a controller that has --client-ca."),
    "client_key": ("FILE", "Its private key."),
}
_given = ContextVar[dict[str, str | None]]("credentials")


def given() -> "Credentials":
    """Those of the command that is running."""
    return cast("Credentials", _given.get({}))


def add_flags(cli: typer.Typer) -> None:
    """Call when all commands have been added."""
    for command in cli.registered_commands:
        if command.callback and "controller" in inspect.signature(command.callback).parameters:
            command.callback = _with_flags(command.callback)
    for group in cli.registered_groups:
        if group.typer_instance:
            add_flags(group.typer_instance)


def _with_flags(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in _FLAGS}
        if values["token"] and values["token_file"]:
            # A flag for either overrides the other's variable.
            for name in "token", "token_file":
                if values[name] == os.environ.get(f"TASUKI_{name.upper()}"):
                    values[name] = None
        _given.set(values)
        command(**arguments)

    types: dict[str, Any] = {
        name: Annotated[str | None, flag(name.replace("_", "-"), help, metavar=metavar)]
        for name, (metavar, help) in _FLAGS.items()
    }
    more = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=types[name]) for name in types
    ]
    signature = inspect.signature(command)
    vars(run)["__signature__"] = signature.replace(parameters=[*signature.parameters.values(), *more])
    run.__annotations__ = command.__annotations__ | types
    return run
