"""Tools for testing apps, and Tasuki itself."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasuki_testkit.harness.clients import Harness, SyncHarness

__all__ = ["Harness", "SyncHarness"]

if not TYPE_CHECKING:
    # Every run of pytest imports this package for its plugin, and most need nothing more of it.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("tasuki_testkit.harness.clients"), name)
