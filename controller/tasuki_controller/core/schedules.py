"""Starts a task, or sends an input, at each tick of a schedule. A tick and the move to the next commit together."""

from itertools import islice

from tasuki_controller.core import cron, feeding, keys, pages, wakeups
from tasuki_controller.core.model import Peer, World
from tasuki_controller.core.task_records import ScheduleRecord
from tasuki_controller.core.tasks import conversations, creation, forwarding, kinds, ledger
from tasuki_proto import limits, payloads, topology
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_proto.v1 import task_pb2

# With `missed="skip"`, a tick that is later than this has been missed.
_GRACE_MS = 60_000
_MOST_TICKS = 1000


def _key(name: str) -> bytes:
    return keys.SCHEDULE + name.encode()


def add(world: World, peer: Peer, request: pb.AddScheduleRequest) -> None:
    spec = request.schedule
    spec.missed, spec.timezone, spec.json = spec.missed or "latest", spec.timezone or "UTC", spec.json or "null"
    _check(world, spec)
    if spec.kind:
        spec.version = spec.version or world.kinds[spec.kind].spec.version
    first_ms = next(cron.ticks(spec.cron, spec.timezone, world.now_ms), None)
    if first_ms is None:
        raise TasukiError("schedule.invalid", f"{spec.cron!r} never ticks. Check its day and month.")
    key, record = _key(spec.name), ScheduleRecord(spec.SerializeToString(deterministic=True), first_ms)
    if old := world.store.get(ScheduleRecord, key):
        was = pb.Schedule.FromString(old.spec)
        record.last_ms = old.last_ms
        if (was.cron, was.timezone) == (spec.cron, spec.timezone):
            # Or a tick that is due just now would be lost.
            record.next_ms = old.next_ms
        _unset(world, key, old)
    _save(world, key, record)
    world.reply(peer, pb.AddScheduleResponse())


def _check(world: World, spec: pb.Schedule) -> None:
    for problem in topology.name_problems("schedule", spec.name):
        raise TasukiError("schedule.invalid", problem.message)
    if spec.missed not in ("latest", "all", "skip"):
        raise TasukiError("schedule.invalid", f"missed is {spec.missed[:100]!r}; it must be 'latest', 'all' or 'skip'.")
    if not (spec.kind or spec.relay) or (spec.relay and spec.conversation):
        raise TasukiError("schedule.invalid", "a schedule has a kind, with any conversation; or a relay.")
    if spec.conversation.startswith(OWN_CONVERSATION):
        raise TasukiError("schedule.invalid", "a task's own conversation expires, so a schedule cannot use it.")
    limits.check_key("the cron expression", spec.cron)
    limits.check_key("a conversation's id", spec.conversation)
    payloads.check("the input", spec.json.encode())
    if spec.kind:
        kinds.named(world, spec.kind)
    elif world.is_home(spec.relay):
        world.relay(spec.relay)
    else:
        limits.check_key("a relay's name", spec.relay)


def _save(world: World, key: bytes, record: ScheduleRecord) -> None:
    world.store.put(key, record)
    if record.next_ms is not None:
        wakeups.add(world, record.next_ms, key)


def _unset(world: World, key: bytes, record: ScheduleRecord) -> None:
    if record.next_ms is not None:
        wakeups.cancel(world, record.next_ms, key)


def remove(world: World, peer: Peer, request: pb.RemoveScheduleRequest) -> None:
    if record := world.store.get(ScheduleRecord, key := _key(request.name)):
        _unset(world, key, record)
        world.store.delete(key)
    world.reply(peer, pb.RemoveScheduleResponse())


def list_page(world: World, peer: Peer, request: pb.ListSchedulesRequest) -> None:
    found = world.store.scan(ScheduleRecord, keys.SCHEDULE, _key(request.after) + b"\0")
    page, more = pages.take(world, (record for _, record in found), lambda record: len(record.spec))
    response = pb.ListSchedulesResponse(more=more)
    for record in page:
        spec = pb.Schedule.FromString(record.spec)
        response.schedules.add(schedule=spec, last_tick_ms=record.last_ms, next_tick_ms=record.next_ms)
    world.reply(peer, response)


def feeding_relay(world: World, relay: str) -> str:
    """The name of a schedule that sends to it, if any does."""
    specs = (pb.Schedule.FromString(record.spec) for _, record in world.store.scan(ScheduleRecord, keys.SCHEDULE))
    return next((spec.name for spec in specs if spec.relay == relay), "")


def next_ticks(world: World, peer: Peer, request: pb.NextTicksRequest) -> None:
    record = world.store.get(ScheduleRecord, _key(request.name))
    if record is None:
        raise TasukiError("schedule.not_found", f"there is no schedule {request.name[:200]!r}. List them to see.")
    spec = pb.Schedule.FromString(record.spec)
    ticks = islice(cron.ticks(spec.cron, spec.timezone, world.now_ms), min(request.count, _MOST_TICKS))
    world.reply(peer, pb.NextTicksResponse(ticks_ms=ticks))


def tick(world: World, schedule_keys: list[bytes]) -> None:
    for key, record in zip(schedule_keys, world.store.need_many(ScheduleRecord, schedule_keys), strict=True):
        assert record.next_ms is not None
        spec = pb.Schedule.FromString(record.spec)
        later = cron.ticks(spec.cron, spec.timezone, record.next_ms)
        for _ in range(min(_MOST_TICKS, world.tuning.page_records)):
            due_ms, record.next_ms = record.next_ms, next(later, None)
            is_latest = record.next_ms is None or record.next_ms > world.now_ms
            if spec.missed == "all" or (is_latest and (spec.missed == "latest" or world.now_ms - due_ms <= _GRACE_MS)):
                _fire(world, spec, f"{spec.name}@{cron.name(due_ms)}")
                record.last_ms = due_ms
            if is_latest or record.next_ms is None:
                break
        _save(world, key, record)


def _fire(world: World, spec: pb.Schedule, id: str) -> None:
    if world.meta.shards > 1 and _forward(world, spec, id):
        return
    if spec.relay:
        feeding.send(world, world.relays[spec.relay], spec.json.encode(), id)
    elif ledger.get(world, id) is None:
        conversation = conversations.named(world, spec.conversation) if spec.conversation else None
        creation.start(world, world.kinds[spec.kind], id, spec.json.encode(), spec.version, conversation)


def _forward(world: World, spec: pb.Schedule, id: str) -> bool:
    kind = task_pb2.ACT_KIND_SEND if spec.relay else task_pb2.ACT_KIND_START
    name, value = spec.relay or spec.kind, spec.json.encode()
    act = task_pb2.Act(kind=kind, id=id, name=name, value=value, version=spec.version, conversation=spec.conversation)
    ledger.find(world, [id])
    return forwarding.forward(world, act, f"schedule:{spec.name}")
