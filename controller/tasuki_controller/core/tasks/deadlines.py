"""When each running handler's time is up."""

from collections.abc import Iterator

import msgspec

from tasuki_controller.core.model import Reservation, World
from tasuki_controller.core.records import NEVER
from tasuki_proto.v1 import task_pb2 as pb

# Each look goes through them all, so those that are close together share one.
_GRAIN_MS = 10
_NO_OPTIONS = pb.Phase()


class _Tagged(msgspec.Struct):
    tag: str = msgspec.field(name="_tag")


_read_tag = msgspec.json.Decoder(_Tagged).decode


def tag_of(checkpoint: bytes) -> str | None:
    try:
        return _read_tag(checkpoint).tag
    except (ValueError, RecursionError):
        return None


def phase_of(reservation: Reservation) -> pb.Phase:
    """The options of the handler that is running."""
    tag = "" if reservation.aborting else tag_of(reservation.entered)
    return _NO_OPTIONS if tag is None else reservation.post.phases.get(tag, _NO_OPTIONS)


def enter(world: World, reservation: Reservation) -> None:
    """A handler is starting."""
    if reservation.post.has_timeouts and not reservation.cancelled:
        world.deadlines.pop(reservation, None)
        if seconds := phase_of(reservation).timeout_seconds:
            watch(world, reservation, round(seconds * 1000) + world.tuning.clock_lag_ms)


def watch(world: World, reservation: Reservation, after_ms: int) -> None:
    at_ms = world.deadlines[reservation] = min(world.now_ms + after_ms, world.deadlines.get(reservation, NEVER))
    world.next_deadline_ms = min(world.next_deadline_ms, at_ms)


def passed(world: World) -> Iterator[Reservation]:
    """The caller ends each."""
    yield from [reservation for reservation, at_ms in world.deadlines.items() if at_ms <= world.now_ms]
    world.next_deadline_ms = max(min(world.deadlines.values(), default=NEVER), world.now_ms + _GRAIN_MS)
