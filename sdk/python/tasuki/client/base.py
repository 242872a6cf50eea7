"""What the two clients share: their settings, and the checks on a send or call."""

from tasuki.client.connection import Connection, closed
from tasuki.client.operations import Operations
from tasuki.client.outbox import Route
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb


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


def send_route(relay: str) -> Route:
    return pb.VERB_SEND, checked_name(relay), "", None


def call_route(relay: str, output: str | None, timeout: float | None) -> Route:
    if timeout is not None and not timeout > 0:
        raise TasukiError("request.invalid", f"timeout is {timeout!r}; it must be above zero, or None.")
    return pb.VERB_CALL, checked_name(relay), "" if output is None else checked_name(output), timeout


def checked_name(name: str) -> str:
    # A name that cannot be encoded would fail the whole batch, and with it other callers' inputs.
    if isinstance(name, str) and name.isprintable():
        return name
    raise TasukiError("request.invalid", f"a relay or output is named by a printable string, not by {name!r:.100}.")
