"""Deletes tasks that have ended, once their retention has passed and nothing that is live needs them."""

from tasuki_controller.core import expiry, keys
from tasuki_controller.core.model import Conversation, Task, World
from tasuki_controller.core.task_records import CHILD, Status
from tasuki_controller.core.tasks import conversations, ledger, parking
from tasuki_proto.conversations import OWN_CONVERSATION

_DAY_MS = 86_400_000


def expire(world: World, task_keys: list[bytes]) -> None:
    purged: list[bytes] = []
    for task in filter(None, ledger.find(world, [key[1:].decode() for key in task_keys])):
        assert task.record.ending is not None
        if _is_needed(world, task):
            # It is looked at again after a quarter of its age, or so. Powers of two keep such looks together.
            age_ms = max(world.now_ms - task.record.ending.at_ms, 4 * world.tuning.sweep_ms)
            expiry.delete_later(world, min(1 << (age_ms // 8).bit_length(), _DAY_MS)).append(task.key)
        else:
            purged += _delete(world, task)
    if purged:
        world.store.purge(purged, world.tuning.page_records)


def _is_needed(world: World, task: Task) -> bool:
    """An owner may wait on its child at any time, until it has had the outcome. Others need it once they wait."""
    record, owner = task.record, ledger.owner_of(world, task)
    if owner and not owner.record.ending and (not record.claimed or owner.record.step == record.owner_wait):
        return True
    page = world.tuning.page_records
    return any(
        waiter and not waiter.record.ending and waiter.record.step == entry.step
        for start in range(0, record.waiters, page)
        for entry, waiter in parking.waiters(world, task, start, page)
    )


def _is_empty(conversation: Conversation) -> bool:
    return not (conversation.record.entries or conversation.record.has_state)


def _delete(world: World, task: Task) -> list[bytes]:
    """Returns the prefixes of the parts that go with it."""
    record = task.record
    purged = [keys.parts(keys.TASK_PART, record.number)] if record.has_parts else []
    if record.owner:
        world.store.delete(keys.part(keys.TASK_PART, record.owner_number, CHILD, record.ordinal))
    if record.conversation:
        conversation = conversations.of(world, task)
        conversation.record.tasks -= 1
        world.touched_conversations[conversation] = None
        if not conversation.record.tasks and (
            record.conversation.startswith(OWN_CONVERSATION) or _is_empty(conversation)
        ):
            conversations.forget(world, conversation)
            purged.append(keys.parts(keys.CONVERSATION_PART, conversation.record.number))
    if record.status != Status.COMPLETED:
        world.store.delete(keys.task_index(record.status, record.id))
    world.store.delete(task.key)
    del world.tasks[record.id]
    world.touched_tasks.pop(task, None)
    world.stirred_tasks.pop(task, None)
    return purged
