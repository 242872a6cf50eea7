"""gRPC's standard services: health, and reflection, which lets a tool with no stubs call the others."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tasuki_controller.gateway.front import Gateway
from tasuki_controller.gateway.methods import SERVICES
from tasuki_controller.services import Context

_NAMES = [service.full_name for service in SERVICES]
_LOOK_SECONDS = 0.25


class _Health(health.aio.HealthServicer):
    async def List(self, request: object, context: Context) -> object:
        """The library's own raises, which would put a traceback in the log."""
        statuses = {name: await self.Check(health_pb2.HealthCheckRequest(service=name), context) for name in _NAMES}
        return health_pb2.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]


async def add(server: grpc.aio.Server, gateway: Gateway) -> Callable[[], Coroutine[Any, Any, None]]:
    """Returns the job that keeps the health true."""
    servicer = _Health()
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    reflection.enable_server_reflection([*_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    gateway.stopped.add_done_callback(lambda _: asyncio.ensure_future(servicer.enter_graceful_shutdown()))

    async def say(is_ready: bool) -> None:
        status = health_pb2.HealthCheckResponse.SERVING if is_ready else health_pb2.HealthCheckResponse.NOT_SERVING
        for name in "", *_NAMES:
            await servicer.set(name, status)

    async def keep_true() -> None:
        said = was_ready
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if said != (is_ready := not gateway.unreadiness()):
                await say(said := is_ready)

    await say(was_ready := not gateway.unreadiness())
    return keep_true
