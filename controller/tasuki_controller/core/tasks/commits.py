"""A task's commit: its next state, entries, conversation state and acts, all or none."""

import sys

from tasuki_controller.core import dedupe
from tasuki_controller.core.model import Reservation, Task, World
from tasuki_controller.core.task_records import CHECKPOINT, Cause, Status
from tasuki_controller.core.tasks import (
    acts,
    conversations,
    cycles,
    ledger,
    lifecycle,
    messages,
    parking,
    reservations,
    signals,
    turns,
    verdicts,
)
from tasuki_proto import limits, payloads
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb
from tasuki_proto.wire import to_wire

_OUTCOMES = {
    pb.NEXT_KIND_COMPLETE: Status.COMPLETED,
    pb.NEXT_KIND_FAIL: Status.FAILED,
    pb.NEXT_KIND_ABORTED: Status.ABORTED,
}
_PARKS = {*parking.ON_TASKS, pb.NEXT_KIND_SLEEP, pb.NEXT_KIND_RECEIVE}
_NEXTS = {*_OUTCOMES, *_PARKS, pb.NEXT_KIND_GOTO}


def commit(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    task, next, value = reservation.task, op.next, op.value
    effects = op.effects if op.HasField("effects") else None
    if effects and not reservation.cancelled and turns.conflicts(world, reservation, effects):
        turns.queue(world, reservation, op.serial)
        return
    if reservation.contending:
        turns.give_up(world, reservation)
    to_do, on = effects.acts[:] if effects else [], op.park.on[:] if next in _PARKS else []
    try:
        check_unmarked(reservation)
        if next:
            _check_next(reservation, op, value)
        made = _check_effects(world, task, effects, to_do, next) if effects else {}
        if on:
            _check_targets(world, task, next, on, made)
    except TasukiError as error:
        _refuse(world, reservation, op, error)
        return

    if effects:
        _apply(world, task, effects, to_do)
    if next:
        _go(world, reservation, op, value, on)
    # Last, as they may reach the task itself.
    for act in to_do:
        if act.kind == pb.ACT_KIND_ABORT:
            acts.perform(world, act, task)
    if task.reservation is None or (op.last and not verdicts.after_return(world, reservation)):
        verdict = pb.VERDICT_OVER
    else:
        verdict = pb.VERDICT_PROGRESSED if op.last or reservation.progressed else pb.VERDICT_DONE
    messages.reply(world, reservation, op.serial, verdict)


def check_unmarked(reservation: Reservation) -> None:
    if reservation.cancelled:
        raise TasukiError("task.aborted", "the task is being aborted, so its phase can commit nothing more. Return.")


def _refuse(world: World, reservation: Reservation, op: pb.TaskOp, error: TasukiError) -> None:
    if error.code == "task.abort_waited":
        reservations.end(world, reservation)
        verdicts.fault(world, reservation, Cause(error.code, error.message))
    elif op.last:
        verdicts.after_return(world, reservation, Cause(error.code, error.message))
    verdict = pb.VERDICT_REFUSED if reservation.task.reservation else pb.VERDICT_OVER
    messages.reply(world, reservation, op.serial, verdict, error=to_wire(error))


def _check_next(reservation: Reservation, op: pb.TaskOp, value: bytes) -> None:
    next = op.next
    if value:
        payloads.check("the result" if next in _OUTCOMES else "the checkpoint", value)
    if next not in _NEXTS or not (value or next in (pb.NEXT_KIND_FAIL, pb.NEXT_KIND_ABORTED)):
        raise TasukiError("request.invalid", "a Next is of no known kind, or lacks its checkpoint or result.")
    if next in _PARKS:
        if reservation.aborting:
            raise TasukiError("task.abort_waited", "an abort handler cannot wait. Have it give an outcome.")
        is_timed = op.park.WhichOneof("limit") is not None
        if max(abs(op.park.after_ms), abs(op.park.until_ms)) > limits.TIME_MS:
            raise TasukiError("request.invalid", "the time to wait until is out of range.")
        if not (is_timed or next in parking.ON_TASKS or (next == pb.NEXT_KIND_RECEIVE and op.park.on)):
            raise TasukiError("task.bad_wait", "nothing could end this wait. Give it a signal's name, or a time.")


def _check_effects(
    world: World, task: Task, effects: pb.Effects, to_do: list[pb.Act], next: pb.NextKind.ValueType
) -> acts.Made:
    writes, entries = effects.writes, effects.entries
    limits.check_attempt("all that this commit holds", effects.ByteSize(), len(writes) + len(entries) + len(to_do))
    for write in writes:
        limits.check_key("a name in a conversation's state", write.name)
        payloads.check(f"the value of {write.name!r}", write.value or b"null")
    for entry in entries:
        conversations.check_entry(entry.name, entry.value)
    made: acts.Made = {}
    signalled: acts.Signalled = {}
    found = acts.load(world, to_do)
    for act in to_do:
        acts.check(world, act, found, made, signalled)
    if any(is_child for _, is_child in made.values()):
        doomed = [found[act.id] for act in to_do if act.kind == pb.ACT_KIND_ABORT]
        if next in _OUTCOMES or task.record.abort or _is_below(world, task, list(filter(None, doomed))):
            message = (
                "a task that is finishing, or being aborted, cannot gain a child. Wait for it, or use owned=False."
            )
            raise TasukiError("task.bad_spawn", message)
    return made


def _is_below(world: World, task: Task, others: list[Task]) -> bool:
    """Whether it is one of them, or is owned by one."""
    # An owner is older than all that it owns.
    elders = {other.record.number for other in others if other.record.number <= task.record.number}
    ancestor: Task | None = task
    oldest = min(elders, default=task.record.number + 1)
    while ancestor and ancestor.record.number >= oldest:
        if ancestor.record.number in elders:
            return True
        ancestor = ledger.owner_of(world, ancestor)
    return False


def _check_targets(world: World, task: Task, next: pb.NextKind.ValueType, on: list[str], made: acts.Made) -> None:
    if next not in parking.ON_TASKS:
        for name in on:
            limits.check_key("a signal's name", name)
        return
    ids, own = [id for id in on if id not in made], conversations.id_of(task)
    targets = []
    for id, target in zip(ids, ledger.find(world, ids), strict=True):
        if target is None:
            raise ledger.not_found(id)
        if conversations.id_of(target) != own:
            raise TasukiError("task.bad_wait", f"task {id!r} is in another conversation. Have it send a signal.")
        targets.append(target)
    if next == pb.NEXT_KIND_WAIT_FAIL_FAST:
        strangers = [target.record.id for target in targets if target.record.owner_number != task.record.number]
        if strangers := strangers + [id for id in on if id in made and not made[id][1]]:
            message = f"fail_fast waits on direct children only, and {strangers[0]!r} is not one. Use all_settled."
            raise TasukiError("task.bad_wait", message)
    if cycles.would_close(world, task, targets):
        message = "this wait would never end: a target is this task, owns it, or waits on it. Use a signal."
        raise TasukiError("task.wait_cycle", message)


def _apply(world: World, task: Task, effects: pb.Effects, to_do: list[pb.Act]) -> None:
    for write in effects.writes:
        turns.write(world, conversations.of(world, task), write.name, write.value)
    if entries := [(entry.name, entry.value or b"null") for entry in effects.entries]:
        conversations.append(world, conversations.of(world, task), entries, task.record.id)
    for act in to_do:
        if act.kind != pb.ACT_KIND_ABORT:
            acts.perform(world, act, task)


def _go(world: World, reservation: Reservation, op: pb.TaskOp, value: bytes, on: list[str]) -> None:
    task, next = reservation.task, op.next
    record = task.record
    record.step += 1
    world.touched_tasks[task] = None
    if record.wait:
        # A timeout may have woken it before the marks had reached every target.
        lifecycle.fail_fast(world, task, sys.maxsize if record.live_children else 0)
        parking.clear(world, task)
    if next in _OUTCOMES:
        reservations.end(world, reservation)
        error = None if next == pb.NEXT_KIND_COMPLETE else Cause(op.error.code[: limits.KEY_BYTES], op.error.message)
        lifecycle.decide(world, task, _OUTCOMES[next], value, error)
        return
    record.checkpoint = ledger.stow(world, task, CHECKPOINT, record.checkpoint, value)
    reservation.progressed = next != pb.NEXT_KIND_GOTO or _differ(value, reservation.entered)
    if reservation.progressed and record.trouble and not reservation.aborting:
        record.trouble = None
        reservations.end_probation(world, reservation)
    if next != pb.NEXT_KIND_GOTO:
        reservations.end(world, reservation)
        parking.park(world, task, next, op.park, on)
        if next == pb.NEXT_KIND_RECEIVE:
            signals.take(world, task, on)


def _differ(one: bytes, other: bytes) -> bool:
    """As JSON: the order of fields does not count, and true is not 1."""
    return one != other and dedupe.canonical(one) != dedupe.canonical(other)
