"""gRPC's standard services: health, and reflection, which lets a tool with no stubs call the others."""

import asyncio

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from tasuki_controller.services import SERVICES
from tasuki_controller.shell import Shell


async def add(server: grpc.aio.Server, shell: Shell) -> None:
    names = [service.full_name for service in SERVICES]
    servicer = health.aio.HealthServicer()
    for name in names:
        await servicer.set(name, health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(servicer, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    shell.stopped.add_done_callback(lambda _: asyncio.ensure_future(servicer.enter_graceful_shutdown()))
