"""Finds the `App` that a command line names."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from tasuki import App
from tasuki_host.errors import describe
from tasuki_proto.errors import TasukiError

_LOADERS = __name__, "importlib"


def _split(reference: str) -> tuple[str, str]:
    target, colon, name = reference.rpartition(":")
    return (target, name) if colon and name.isidentifier() else (reference, "app")


def source_directory(reference: str) -> Path:
    """The one that `load_app` puts on the path."""
    target, _ = _split(reference)
    return Path(target).resolve().parent if target.endswith(".py") else Path.cwd()


def load_app(reference: str) -> App:
    target, name = _split(reference)
    try:
        module = _load_file(Path(target)) if target.endswith(".py") else _load_module(target)
    except TasukiError:
        raise
    except Exception as error:
        _drop_loader_frames(error)
        raise TasukiError("app.failed", f"{target} raised while loading:\n{describe(error)}") from None
    app = getattr(module, name, None)
    if not isinstance(app, App):
        others = [f"{target}:{other}" for other, value in vars(module).items() if isinstance(value, App)]
        advice = f"Did you mean {others[0]}?" if others else "Add `app = App(Relay.flow(...))` to it."
        raise TasukiError("app.not_found", f"{target} has no App named {name!r}. {advice}")
    return app


def _drop_loader_frames(error: Exception) -> None:
    while (first := error.__traceback__) and first.tb_frame.f_globals.get("__name__", "").startswith(_LOADERS):
        error.__traceback__ = first.tb_next


def _load_file(path: Path) -> ModuleType:
    name = path.stem if path.stem not in sys.modules else f"{path.stem}_app"
    spec = importlib.util.spec_from_file_location(name, path)
    if not (path.is_file() and spec and spec.loader):
        raise TasukiError("app.not_found", f"there is no file {path}.")
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _load_module(name: str) -> ModuleType:
    missing = TasukiError("app.not_found", f"there is no module {name!r}. Name a module or a file.py.")
    if not all(name.split(".")):
        raise missing
    sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise missing from None
