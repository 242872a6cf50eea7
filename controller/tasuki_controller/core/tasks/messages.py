"""What a host is told about its tasks."""

from typing import Any

from tasuki_controller.core.model import Host, Reservation, World
from tasuki_proto.v1 import host_pb2
from tasuki_proto.v1 import task_pb2 as pb


def to(world: World, host: Host, adding_bytes: int = 0) -> host_pb2.AttachResponse:
    """The message to add to."""
    if host.task_bytes >= world.tuning.work_bytes // 32:
        world.end_message(host)
    message = world.to_host(host)
    host.task_bytes += adding_bytes + 64
    return message


def reply(
    world: World, reservation: Reservation, serial: int, verdict: pb.Verdict.ValueType, size: int = 0, **more: Any
) -> None:
    message = to(world, reservation.post.host, size)
    message.task_replies.add(lease=reservation.token, serial=serial, verdict=verdict, **more)


def cancel(world: World, reservation: Reservation, *, abort: bool) -> None:
    if not reservation.cancelled:
        reservation.cancelled = True
        to(world, reservation.post.host).cancels.add(lease=reservation.token, abort=abort)
