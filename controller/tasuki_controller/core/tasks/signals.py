"""Signals, which wait in a task's buffer until it asks for one of their name."""

from tasuki_controller.core import records
from tasuki_controller.core.model import Task, World
from tasuki_controller.core.task_records import SIGNAL, SIGNAL_ID, WAIT_VALUE, Signal
from tasuki_controller.core.tasks import ledger, parking
from tasuki_proto import limits, payloads
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb


def check(world: World, task: Task | None, name: str, payload: bytes, dedupe_id: str, coming: set[str]) -> None:
    """`coming` has the new names among the signals to this task that have been checked and not yet sent."""
    if not payload:
        raise TasukiError("request.invalid", "a signal needs a payload, if only null.")
    limits.check_key("a signal's name", name)
    limits.check_key("a signal's dedupe_id", dedupe_id)
    payloads.check("a signal's payload", payload)
    buffered = (task and task.record.signals) or {}
    if name in buffered or name in coming or (task and not _listens(task)):
        return
    if (count := len(buffered) + len(coming) + 1) > limits.SIGNAL_NAMES and not (task and _awaits(world, task, name)):
        whose = f"task {task.record.id!r}" if task else "a new task"
        thing = f"the number of names among the signals that {whose} has not taken"
        raise limits.exceeded(thing, count, limits.SIGNAL_NAMES, "names")
    coming.add(name)


def _listens(task: Task) -> bool:
    return not (task.record.ending or task.record.abort)


def _awaits(world: World, task: Task, name: str) -> bool:
    wait = parking.parked_at(task, task.record.step)
    return wait is not None and wait.kind == pb.NEXT_KIND_RECEIVE and name in parking.names(world, task)


def send(world: World, task: Task, name: str, payload: bytes, dedupe_id: str) -> bool:
    """Returns whether the task has it, from now or before."""
    record, id_key = task.record, ledger.part(task, SIGNAL_ID, None, dedupe_id) if dedupe_id else b""
    if id_key and world.store.get(records.Mark, id_key) is not None:
        return True
    if not _listens(task):
        return False
    if id_key:
        ledger.put_part(world, task, id_key, records.Mark())
    if _awaits(world, task, name):
        _wake(world, task, name, payload)
        return True
    record.signals = record.signals or {}
    first, end = record.signals.get(name, (0, 0))
    record.signals[name] = first, end + 1
    ledger.put_part(world, task, ledger.part(task, SIGNAL, end, name), Signal(world.token(), payload))
    return True


def take(world: World, task: Task, names: list[str]) -> None:
    """The task has just parked for these. Wake it with the oldest that it has."""
    buffered = task.record.signals or {}
    heads = {name: ledger.part(task, SIGNAL, buffered[name][0], name) for name in names if name in buffered}
    if not heads:
        return
    found = zip(heads, world.store.need_many(Signal, list(heads.values())), strict=True)
    name, signal = min(found, key=lambda pair: pair[1].token)
    world.store.delete(heads[name])
    first, end = buffered.pop(name)
    if first + 1 < end:
        buffered[name] = first + 1, end
    _wake(world, task, name, signal.payload)


def _wake(world: World, task: Task, name: str, payload: bytes) -> None:
    wait = task.record.wait
    assert wait is not None
    wait.signal, wait.value = name, ledger.stow(world, task, WAIT_VALUE, wait.value, payload)
    parking.wake(world, task)
