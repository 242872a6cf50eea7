"""What a host asks and reports under its reservations."""

from collections.abc import Callable, Iterable

from tasuki_controller.core import dedupe, reports
from tasuki_controller.core.model import Host, Reservation, World, violation
from tasuki_controller.core.task_records import CHECKPOINT, INPUT, MEMO, Cause, Memo
from tasuki_controller.core.tasks import commits, conversations, deadlines, ledger, messages, turns, verdicts
from tasuki_proto import limits, payloads
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb
from tasuki_proto.wire import to_wire


def receive(world: World, host: Host, ops: Iterable[pb.TaskOp]) -> None:
    for op in ops:
        # The fence. A host learns from a reply or a cancel that its reservation has ended.
        reservation = host.reservations.get(op.lease)
        if reservation is None or op.serial <= reservation.serial:
            continue
        kind = op.kind
        if kind not in _HANDLERS:
            raise violation("a task op is of no known kind")
        if checkpoint := op.adopted_checkpoint:
            _adopt(world, reservation, checkpoint, op.adopted_input)
        elif not (reservation.entered and reservation.task.record.version == reservation.post.version):
            _check_gives_up(op)
        reservation.serial = op.serial
        _HANDLERS[kind](world, reservation, op)


def _check_gives_up(op: pb.TaskOp) -> None:
    is_return = op.kind == pb.TASK_OP_KIND_COMMIT and op.last and not (op.next or op.HasField("effects"))
    if not (is_return or op.kind in (pb.TASK_OP_KIND_RAISED, pb.TASK_OP_KIND_UNFIT)):
        raise violation("a task that is new, or of an older version, must be adopted first")


def _adopt(world: World, reservation: Reservation, checkpoint: bytes, body: bytes) -> None:
    task = reservation.task
    record = task.record
    if reservation.serial:
        raise violation("a task is adopted by its first op")
    payloads.check("the checkpoint", checkpoint)
    if body:
        payloads.check("a task's input", body)
        record.digest = record.digest or dedupe.digest(ledger.fetch(world, task, INPUT, record.input))
        record.input = ledger.stow(world, task, INPUT, record.input, body)
    record.checkpoint = ledger.stow(world, task, CHECKPOINT, record.checkpoint, checkpoint)
    record.version, reservation.entered = reservation.post.version, checkpoint
    if record.trouble:
        record.trouble.blocked, record.trouble.refusals = None, []
    world.touched_tasks[task] = None
    deadlines.enter(world, reservation)


def _acknowledge(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    messages.reply(world, reservation, op.serial, pb.VERDICT_DONE)


def _enter(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    if reservation.aborting or not reservation.progressed:
        raise violation("a phase was entered without progress")
    verdicts.enter_next(world, reservation)


def _cause(op: pb.TaskOp) -> Cause:
    error = reports.error_of(op.error)
    return Cause(error.code, error.message)


def _raised(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    verdicts.after_return(world, reservation, _cause(op), final=op.final)


def _unfit(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    verdicts.unfit(world, reservation, _cause(op))


def _memo(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    task, name, value = reservation.task, op.name, op.value or b"null"
    memos = reservation.memos = reservation.memos or {}
    size = reservation.memo_bytes + len(name) + len(value)
    try:
        commits.check_unmarked(reservation)
        limits.check_key("a memo's name", name)
        payloads.check("a memo", value)
        if size > limits.MEMO_BYTES and name not in memos:
            raise limits.exceeded("all that the task has in memos", size, limits.MEMO_BYTES)
    except TasukiError as error:
        messages.reply(world, reservation, op.serial, pb.VERDICT_REFUSED, error=to_wire(error))
        return
    if name in memos:
        value = world.store.need(Memo, ledger.part(task, MEMO, memos[name])).value
    else:
        memos[name], reservation.memo_bytes = task.record.memos, size
        task.record.memos += 1
        ledger.put_part(world, task, ledger.part(task, MEMO, memos[name]), Memo(name, value))
    messages.reply(world, reservation, op.serial, pb.VERDICT_DONE, len(value), value=value)


def _read_state(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    limits.check_key("a name in a conversation's state", op.name)
    found = turns.read(world, reservation, op.name)
    value, version = (found.value, found.version) if found else (b"", 0)
    messages.reply(world, reservation, op.serial, pb.VERDICT_DONE, len(value), value=value, version=version)


def _read_entries(world: World, reservation: Reservation, op: pb.TaskOp) -> None:
    page = conversations.read_entries(world, conversations.of(world, reservation.task), op.start)
    messages.reply(world, reservation, op.serial, pb.VERDICT_DONE, page.ByteSize(), entries=page)


_HANDLERS: dict[int, Callable[[World, Reservation, pb.TaskOp], None]] = {
    pb.TASK_OP_KIND_COMMIT: commits.commit,
    pb.TASK_OP_KIND_ADOPT: _acknowledge,
    pb.TASK_OP_KIND_ENTER: _enter,
    pb.TASK_OP_KIND_RAISED: _raised,
    pb.TASK_OP_KIND_UNFIT: _unfit,
    pb.TASK_OP_KIND_MEMO: _memo,
    pb.TASK_OP_KIND_READ_STATE: _read_state,
    pb.TASK_OP_KIND_READ_ENTRIES: _read_entries,
}
