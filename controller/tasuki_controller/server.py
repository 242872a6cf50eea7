"""A whole controller: a disk, the shell, and the gRPC and HTTP servers in front."""

import ipaddress
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

from tasuki_controller import discovery, recovery, shards
from tasuki_controller.access.gate import Gate
from tasuki_controller.access.interceptor import Interceptor
from tasuki_controller.access.settings import Access
from tasuki_controller.access.tls import Tls
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.metrics import Metrics
from tasuki_controller.services import Services
from tasuki_controller.shell import Shell
from tasuki_proto import targets, transport
from tasuki_proto.errors import TasukiError


@dataclass(frozen=True, slots=True)
class Controller:
    # With the port that was chosen, if 0 was asked for.
    address: str
    shell: Shell
    metrics: Metrics
    http_address: str | None = None

    async def wait(self) -> None:
        """Returns when the shell is stopped, and raises if it has failed."""
        with recovery.explained(Path()):
            await self.shell.wait()


@asynccontextmanager
async def serve(
    data: Path,
    listen: str = targets.DEFAULT_ADDRESS,
    *,
    http: str | None = None,
    lease_seconds: float = transport.DEFAULT_LEASE_SECONDS,
    tuning: Tuning | None = None,
    access: Access | None = None,
) -> AsyncIterator[Controller]:
    """Recover from `data` and serve until the block ends. A host that is silent for `lease_seconds` is cut off."""
    access = access or Access()
    host, port = _address(listen, access)
    http_at = None if http is None else _address(http, access)
    transport.prepare_process()
    options = [
        *transport.stream_options(lease_seconds),
        # Otherwise a second controller would share the port without an error.
        ("grpc.so_reuseport", 0),
        ("grpc.http2.min_ping_interval_without_data_ms", 100),
        ("grpc.http2.max_ping_strikes", 0),
    ]
    async with AsyncExitStack() as stack:
        gate, tls = stack.enter_context(access.loaded())
        owned = (await stack.enter_async_context(shards.alone(data, tuning or Tuning()))).owned[0]
        shell = owned.shell
        services = Services(shell)
        handlers = list(services.handlers(owned.archives))
        server = grpc.aio.server(handlers=handlers, interceptors=[Interceptor(gate)] if gate else [], options=options)
        await discovery.add(server, shell)
        web, metrics = AsyncExitStack(), Metrics(shell)
        try:
            try:
                # When gRPC cannot bind, it writes a page of its own to stderr.
                _bind(host, port).close()
                at = f"{host}:{port}"
                port = server.add_secure_port(at, tls.for_grpc()) if tls else server.add_insecure_port(at)
            except (OSError, RuntimeError):
                message = f"cannot listen on {listen}. Stop what is using that port, or choose another with --listen."
                raise TasukiError("listen.failed", message) from None
            await server.start()
            http_address = None
            if http_at:
                http_address = await web.enter_async_context(_serve_http(shell, metrics, *http_at, gate, tls))
            yield Controller(f"{host}:{port}", shell, metrics, http_address)
        finally:
            shell.stop()
            await web.aclose()
            await server.stop(None)
            await services.ended()


@asynccontextmanager
async def _serve_http(
    shell: Shell, metrics: Metrics, host: str, port: int, gate: Gate | None, tls: Tls | None
) -> AsyncIterator[str]:
    # Importing aiohttp takes a tenth of a second, which a controller without HTTP need not spend.
    from tasuki_controller.web import app, listener

    try:
        listening = _bind(host, port)
    except OSError:
        message = f"cannot listen on {host}:{port}. Stop what is using that port, or give --http another, or off."
        raise TasukiError("listen.failed", message) from None
    with listening:
        address = f"{host}:{listening.getsockname()[1]}"
        async with listener.listen(app.build(shell, metrics), shell, listening, gate, tls):
            yield address


def _bind(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host.strip("[]"), port), family=family)


def _address(listen: str, access: Access) -> tuple[str, int]:
    host, _, port = listen.rpartition(":")
    if host == "localhost":
        # gRPC is content to bind any one of a name's addresses, so two controllers could share the name and port.
        host = "127.0.0.1"
    try:
        ip = ipaddress.ip_address(host.strip("[]"))
        if not 0 <= int(port) < 2**16:
            raise ValueError
    except ValueError:
        raise TasukiError("listen.failed", f"{listen!r} is not an address such as 127.0.0.1:7411.") from None
    host = f"[{ip}]" if ip.version == 6 else str(ip)
    access.check_address(host)
    return host, int(port)
