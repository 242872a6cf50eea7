"""What the two clients share: their settings, and how they connect."""

from tasuki.client.connection import Connection, closed
from tasuki.client.operations import Operations
from tasuki_proto import transport


class BaseClient:
    def __init__(
        self, address: str | None = None, *, connect_seconds: float = 10, reconnect_seconds: float = 120
    ) -> None:
        """Connects on first use, by default to `TASUKI_CONTROLLER`, else 127.0.0.1:7411.

        A request fails with `controller.unavailable` once the controller has been out of reach for `connect_seconds`,
        or, if it was reached before, for `reconnect_seconds`.
        """
        self.address = transport.controller_address(address)
        self._patience = connect_seconds, reconnect_seconds
        self._operations: Operations | None = None
        self._closed = False

    def _connect(self) -> Operations:
        """Call on the loop that will run the connection."""
        transport.refuse_after_fork()
        if self._closed:
            raise closed()
        if self._operations is None:
            self._operations = Operations(Connection(self.address, *self._patience))
        return self._operations
