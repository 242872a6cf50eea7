"""Grants and ends the lease of one host on one task."""

from tasuki_controller.core.model import Post, Reservation, Task, World
from tasuki_controller.core.task_records import CHECKPOINT, INPUT, MEMO, WAIT_VALUE, Memo
from tasuki_controller.core.tasks import ledger, messages, parking, turns, views
from tasuki_proto.v1 import task_pb2 as pb


def grant(world: World, post: Post, task: Task) -> Reservation:
    record, host = task.record, post.host
    body, checkpoint = ledger.fetch(world, task, INPUT, record.input), checkpoint_of(world, task)
    reservation = Reservation(world.token(), post, task, checkpoint, record.abort > 0, len(body) + len(checkpoint))
    task.reservation = host.reservations[reservation.token] = reservation
    if record.memos or record.wait:
        _send_lists(world, reservation)
    order = messages.to(world, host, len(body) + len(checkpoint)).reserves.add(
        lease=reservation.token,
        kind=post.index,
        id=record.id,
        version=record.version,
        input=body,
        checkpoint=checkpoint,
        number=record.number,
    )
    if record.conversation or record.step or record.abort or record.background:
        order.conversation, order.owner, order.background = record.conversation, record.owner, record.background
        order.step, order.abort = record.step, reservation.aborting
        if record.interrupted_step is not None:
            order.interrupted_step = record.interrupted_step
    if record.traceparent:
        order.traceparent = record.traceparent
    if record.trouble:
        order.failed_attempts = record.trouble.attempts
    if (wait := record.wait) and wait.woken:
        order.timed_out = wait.timed_out
        if wait.signal is not None:
            payload = ledger.fetch(world, task, WAIT_VALUE, wait.value)
            order.signal_name, order.signal_payload = wait.signal, payload
            reservation.bytes += len(payload)
            host.task_bytes += len(payload)
    post.slots -= 1
    post.bytes -= reservation.bytes
    task.kind.running += 1
    world.meters.count("tasks.leases.granted", (task.kind.name,))
    return reservation


def checkpoint_of(world: World, task: Task) -> bytes:
    return ledger.fetch(world, task, CHECKPOINT, task.record.checkpoint)


def _send_lists(world: World, reservation: Reservation) -> None:
    """Outcomes and memos may be any number, so they go ahead, in as many messages as they need."""
    task, host, fragment, size = reservation.task, reservation.post.host, pb.Reserve(), 0

    def spill() -> None:
        nonlocal size
        fragment.lease, fragment.more = reservation.token, True
        messages.to(world, host, size).reserves.append(fragment)
        fragment.Clear()
        reservation.bytes, size = reservation.bytes + size, 0

    for target in parking.results(world, task):
        fragment.outcomes.append(outcome := views.outcome(world, target))
        if (size := size + len(outcome)) >= world.tuning.work_bytes:
            spill()
    reservation.memos = {}
    for ordinal in range(task.record.memos):
        memo = world.store.need(Memo, ledger.part(task, MEMO, ordinal))
        fragment.memos.add(name=memo.name, value=memo.value)
        reservation.memos[memo.name] = ordinal
        reservation.memo_bytes += len(memo.name) + len(memo.value)
        if (size := size + len(memo.name) + len(memo.value)) >= world.tuning.work_bytes:
            spill()
    if size:
        spill()


def end(world: World, reservation: Reservation) -> None:
    """The caller decides what becomes of the task."""
    post, task = reservation.post, reservation.task
    task.reservation = None
    del post.host.reservations[reservation.token]
    post.slots += 1
    post.bytes += reservation.bytes
    task.kind.running -= 1
    world.stirred_kinds[task.kind] = None
    if world.deadlines:
        world.deadlines.pop(reservation, None)
    if post.host.probation:
        end_probation(world, reservation)
    if reservation.contending:
        turns.give_up(world, reservation)


def end_probation(world: World, reservation: Reservation) -> None:
    if reservation.post.host.probation.pop(reservation, None):
        world.stirred_kinds.update((kind, None) for kind in world.kinds.values() if kind.suspects)
