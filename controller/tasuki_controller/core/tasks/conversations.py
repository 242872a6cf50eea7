"""The scope that owns tasks, entries and state.

Most tasks have a conversation of their own and never use it, so that gets a record only when something does.
"""

from tasuki_controller.core import keys, pages, waits
from tasuki_controller.core.model import Conversation, Task, World
from tasuki_controller.core.task_records import ENTRY, ROOT, ConversationRecord, Entry, Link
from tasuki_controller.core.tasks import ledger
from tasuki_proto import limits, payloads
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

# What can be waited for. Each is added to the conversation's key, after a byte that no id has.
NEW_ENTRY, IDLE, ALL_IDLE = b"\xffe", b"\xffi", b"\xffa"


def key_of(id: str) -> bytes:
    return keys.CONVERSATION + id.encode()


def id_of(task: Task) -> str:
    return task.record.conversation or OWN_CONVERSATION + task.record.id


def part(conversation: Conversation, letter: bytes, ordinal: int | None = None, name: str = "") -> bytes:
    return keys.part(keys.CONVERSATION_PART, conversation.record.number, letter, ordinal, name)


def _stored(world: World, id: str) -> Conversation | None:
    found = world.conversations.get(id)
    if found is None and (record := world.store.get(ConversationRecord, key_of(id))):
        found = world.conversations[id] = Conversation(key_of(id), record)
    return found


def find(world: World, id: str) -> Conversation | None:
    """The task comes first, as it may have yet to join one that is left from an expired task with its id."""
    task = ledger.get(world, id.removeprefix(OWN_CONVERSATION)) if id.startswith(OWN_CONVERSATION) else None
    return of(world, task) if task and not task.record.conversation else _stored(world, id)


def check_id(id: str) -> None:
    limits.check_key("a conversation's id", id.removeprefix(OWN_CONVERSATION))


def check(world: World, id: str) -> None:
    """Raises unless `named` would succeed."""
    check_id(id)
    if not id or (id.startswith(OWN_CONVERSATION) and find(world, id) is None):
        message = f"there is no conversation {id[:200]!r}. One that starts with {OWN_CONVERSATION!r} is a task's own."
        raise TasukiError("conversation.not_found", message)


def named(world: World, id: str) -> Conversation:
    return find(world, id) or _create(world, id)


def _create(world: World, id: str) -> Conversation:
    conversation = world.conversations[id] = Conversation(key_of(id), ConversationRecord(id, world.token()))
    world.touched_conversations[conversation] = None
    return conversation


def of(world: World, task: Task) -> Conversation:
    record = task.record
    if record.conversation:
        found = _stored(world, record.conversation)
        assert found is not None
        return found
    # That of an expired task with the same id lasts for as long as any task in it.
    conversation = _stored(world, id_of(task)) or _create(world, id_of(task))
    join(world, conversation, task)
    return conversation


def join(world: World, conversation: Conversation, task: Task) -> None:
    record = conversation.record
    task.record.conversation = record.id
    record.tasks += 1
    world.touched_tasks[task] = world.touched_conversations[conversation] = None
    if not (task.record.owner or ledger.has_ended(task)):
        task.record.ordinal, record.roots = record.roots, record.roots + 1
        world.store.put(part(conversation, ROOT, task.record.ordinal), Link(task.record.id))
        _count_root(conversation, task, 1)


def _count_root(conversation: Conversation, task: Task, change: int) -> None:
    if task.record.background:
        conversation.record.background += change
    else:
        conversation.record.foreground += change


def end_root(world: World, task: Task) -> None:
    """A root ends only after all that it owns, so roots alone say whether a conversation is idle."""
    conversation = of(world, task)
    world.store.delete(part(conversation, ROOT, task.record.ordinal))
    _count_root(conversation, task, -1)
    world.touched_conversations[conversation] = None
    for what in IDLE, ALL_IDLE:
        if is_idle(conversation, what):
            waits.wake(world, conversation.key + what, None)


def is_idle(conversation: Conversation, what: bytes) -> bool:
    return not (conversation.record.foreground or (what == ALL_IDLE and conversation.record.background))


def append(world: World, conversation: Conversation, entries: list[tuple[str, bytes]], task_id: str) -> None:
    record = conversation.record
    for offset, (kind, value) in enumerate(entries, record.entries):
        world.store.put(part(conversation, ENTRY, offset), Entry(kind, value, task_id, world.now_ms))
    record.entries += len(entries)
    world.touched_conversations[conversation] = None
    waits.wake(world, conversation.key + NEW_ENTRY, None)


def check_entry(kind: str, value: bytes) -> None:
    limits.check_key("an entry's kind", kind)
    payloads.check("an entry", value or b"null")


def read_entries(world: World, conversation: Conversation | None, start: int) -> pb.EntryPage:
    if conversation is None:
        return pb.EntryPage(start=start)
    end = conversation.record.entries
    found = (world.store.need(Entry, part(conversation, ENTRY, offset)) for offset in range(start, end))
    entries, _ = pages.take(world, found, lambda each: len(each.value) + len((each.kind + each.task_id).encode()))
    return pb.EntryPage(
        start=start,
        end=end,
        kinds=[entry.kind for entry in entries],
        values=[entry.value for entry in entries],
        task_ids=[entry.task_id for entry in entries],
        times_ms=[entry.at_ms for entry in entries],
    )


def forget(world: World, conversation: Conversation) -> None:
    """The caller purges its parts."""
    world.store.delete(conversation.key)
    del world.conversations[conversation.record.id]
    world.touched_conversations.pop(conversation, None)
