"""A whole controller: a disk, the shell, and a gRPC server in front."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

import grpc

from tasuki_controller import discovery
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.metrics import Metrics
from tasuki_controller.rocks import RocksDisk
from tasuki_controller.services import Services
from tasuki_controller.shell import Shell
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError


@dataclass(frozen=True, slots=True)
class Controller:
    # With the port that was chosen, if 0 was asked for.
    address: str
    shell: Shell
    metrics: Metrics

    async def wait(self) -> None:
        """Returns when the shell is stopped, and raises if it has failed."""
        if error := await asyncio.shield(self.shell.stopped):
            raise error


@asynccontextmanager
async def serve(
    data: Path,
    listen: str = transport.DEFAULT_ADDRESS,
    *,
    lease_seconds: float = transport.DEFAULT_LEASE_SECONDS,
    tuning: Tuning | None = None,
) -> AsyncIterator[Controller]:
    """Recover from `data` and serve until the block ends. A host that is silent for `lease_seconds` is cut off."""
    host, port = _loopback_address(listen)
    transport.prepare_process()
    options = [
        *transport.stream_options(lease_seconds),
        # Otherwise a second controller would share the port without an error.
        ("grpc.so_reuseport", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.http2.max_ping_strikes", 0),
    ]
    with closing(RocksDisk(data)) as disk:
        shell = Shell(disk, tuning or Tuning())
        server = grpc.aio.server(handlers=list(Services(shell).handlers()), options=options)
        await discovery.add(server, shell)
        try:
            try:
                _try_binding(host, port)
                port = server.add_insecure_port(f"{host}:{port}")
            except (OSError, RuntimeError):
                message = f"cannot listen on {listen}. Stop what is using that port, or choose another with --listen."
                raise TasukiError("listen.failed", message) from None
            await server.start()
            yield Controller(f"{host}:{port}", shell, Metrics(shell))
        finally:
            shell.stop()
            await server.stop(None)


def _try_binding(host: str, port: int) -> None:
    """When gRPC cannot bind, it writes a page of its own to stderr."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    socket.create_server((host.strip("[]"), port), family=family).close()


def _loopback_address(listen: str) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if host == "localhost":
        # gRPC is content to bind any one of a name's addresses, so two controllers could share the name and port.
        host = "127.0.0.1"
    try:
        loopback = ipaddress.ip_address(host.strip("[]")).is_loopback
        if not 0 <= int(port) < 2**16:
            raise ValueError
    except ValueError:
        raise TasukiError("listen.failed", f"{listen!r} is not an address such as 127.0.0.1:7411.") from None
    if not loopback:
        message = (
            f"{listen} is not a loopback address, and anyone who can reach a controller can use it. Use 127.0.0.1."
        )
        raise TasukiError("listen.insecure", message)
    return host, int(port)
