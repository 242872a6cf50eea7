"""gRPC's standard services: health, and reflection, which lets a tool with no stubs call the others."""

import asyncio

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tasuki_controller.services import SERVICES, Context
from tasuki_controller.shell import Shell

_NAMES = [service.full_name for service in SERVICES]


class _Health(health.aio.HealthServicer):
    async def List(self, request: object, context: Context) -> object:
        """The library's own raises, which would put a traceback in the log."""
        statuses = {name: await self.Check(health_pb2.HealthCheckRequest(service=name), context) for name in _NAMES}
        return health_pb2.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]


async def add(server: grpc.aio.Server, shell: Shell) -> None:
    servicer = _Health()
    for name in _NAMES:
        await servicer.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    reflection.enable_server_reflection([*_NAMES, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    shell.stopped.add_done_callback(lambda _: asyncio.ensure_future(servicer.enter_graceful_shutdown()))
