"""Reaches the controller."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tasuki import SyncClient


def connect(address: str) -> "SyncClient":
    from tasuki import SyncClient
    from tasuki_cli import credentials
    from tasuki_cli.exchange import CONNECT_SECONDS

    return SyncClient(address, connect_seconds=CONNECT_SECONDS, **credentials.given())
