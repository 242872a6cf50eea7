"""A whole controller: its shards, the gateway to all of them, and the gRPC and HTTP servers in front."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

from tasuki_controller import discovery, joining
from tasuki_controller.access.gate import Gate
from tasuki_controller.access.interceptor import Interceptor
from tasuki_controller.access.settings import Access
from tasuki_controller.access.tls import Tls
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.gateway import couriers
from tasuki_controller.gateway.front import Gateway
from tasuki_controller.gateway.gathering import running
from tasuki_controller.metrics import Metrics
from tasuki_controller.services import Services
from tasuki_controller.shards import Shards
from tasuki_controller.shell import Shell
from tasuki_proto import targets, transport
from tasuki_proto.errors import TasukiError


@dataclass(frozen=True, slots=True)
class Controller:
    # With the port that was chosen, if 0 was asked for.
    address: str
    gateway: Gateway
    metrics: Metrics
    http_address: str | None
    _running: asyncio.Task[None]

    @property
    def shards(self) -> Shards:
        return self.gateway.owners.shards

    @property
    def shell(self) -> Shell:
        """That of a controller with a store of its own."""
        return self.shards.owned[0].shell

    def stop(self) -> None:
        """Have `wait` return. In a cluster, that is once the shards are handed over."""
        self.shards.stopping.set()

    async def wait(self) -> None:
        """Returns when it has stopped, and raises if it has failed."""
        await asyncio.shield(self._running)


@asynccontextmanager
async def serve(
    data: Path,
    listen: str = targets.DEFAULT_ADDRESS,
    *,
    http: str | None = None,
    lease_seconds: float = transport.DEFAULT_LEASE_SECONDS,
    poll_seconds: float = 0,
    tuning: Tuning | None = None,
    access: Access | None = None,
    log: str | None = None,
    shards: int | None = None,
    advertise: str | None = None,
) -> AsyncIterator[Controller]:
    """Recover from `data` and serve until the block ends. A host that is silent for `lease_seconds` is cut off.

    `poll_seconds` is for a controller that has its process to itself: see `polling`.
    With `log`, a PostgreSQL URL, it is a member of that cluster, and claims its shards in the background.
    """
    access = access or Access()
    host, port = _address(listen, access)
    http_at = None if http is None else _address(http, access)
    joining.check(log, shards, advertise)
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
        gateway = await stack.enter_async_context(joining.gateway(data, log, shards, tuning or Tuning(), access))
        owners, services = gateway.owners, Services(gateway, poll_seconds)
        secret = owners.shards.secret
        interceptors = [Interceptor(gate, secret)] if gate or secret else []
        server = grpc.aio.server(handlers=list(services.handlers()), interceptors=interceptors, options=options)
        keep_health = await discovery.add(server, gateway)
        stack.push_async_callback(services.ended)
        stack.push_async_callback(server.stop, None)
        try:
            # When gRPC cannot bind, it writes a page of its own to stderr.
            _bind(host, port).close()
            at = f"{host}:{port}"
            port = server.add_secure_port(at, tls.for_grpc()) if tls else server.add_insecure_port(at)
        except (OSError, RuntimeError):
            message = f"cannot listen on {listen}. Stop what is using that port, or choose another with --listen."
            raise TasukiError("listen.failed", message) from None
        await server.start()
        metrics, http_address = Metrics(owners.shards), None
        if http_at:
            http_address = await stack.enter_async_context(_serve_http(gateway, metrics, *http_at, gate, tls))

        async def run() -> None:
            jobs = [owners.shards.run(advertise or joining.advertised(host, port))]
            jobs += [] if owners.is_alone else [owners.watch(), couriers.run(owners), keep_health()]
            await transport.first_to_end(*map(asyncio.create_task, jobs))

        [task] = await stack.enter_async_context(running([run()]))
        try:
            yield Controller(f"{host}:{port}", gateway, metrics, http_address, task)
        finally:
            gateway.stop()


@asynccontextmanager
async def _serve_http(
    gateway: Gateway, metrics: Metrics, host: str, port: int, gate: Gate | None, tls: Tls | None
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
        async with listener.listen(app.build(gateway, metrics), gateway.stopped, listening, gate, tls):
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
