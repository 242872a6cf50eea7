"""What clients and operators ask about tasks and conversations, and do to them, outside a session."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from tasuki_controller.core import keys, pages, waits
from tasuki_controller.core.model import Peer, Task, World
from tasuki_controller.core.task_records import ROOT, STATE, AbortMark, Link, StateValue, Status
from tasuki_controller.core.tasks import conversations, ledger, lifecycle, reserving, views
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb


def get(world: World, peer: Peer, request: pb.GetTaskRequest) -> None:
    if request.wait and not ledger.has_ended(task := ledger.need(world, request.id)):
        waits.add_peer(world, task.key, peer, partial(_show, world, peer))
    else:
        _show(world, peer, ledger.get(world, request.id))


def _show(world: World, peer: Peer, task: Task | None) -> None:
    world.reply(peer, pb.GetTaskResponse(json=views.whole(world, task).decode(errors="replace") if task else ""))


def abort(world: World, peer: Peer, request: pb.AbortTaskRequest) -> None:
    lifecycle.mark(world, ledger.need(world, request.id), AbortMark.FORCED if request.force else AbortMark.PLAIN)
    world.reply(peer, pb.AbortTaskResponse())


def retry(world: World, peer: Peer, request: admin_pb2.RetryTaskRequest) -> None:
    """Nothing happens to a task that is not blocked, so that a repeat is harmless."""
    task = ledger.need(world, request.id)
    if task.record.status == Status.BLOCKED:
        task.record.trouble = None
        reserving.unblock(world, task)
    world.reply(peer, admin_pb2.RetryTaskResponse())


def list_kinds(world: World, peer: Peer, request: admin_pb2.ListKindsRequest) -> None:
    world.reply(peer, admin_pb2.ListKindsResponse(kinds=kind_statuses(world)))


def kind_statuses(world: World) -> Iterator[admin_pb2.KindStatus]:
    for _, kind in sorted(world.kinds.items()):
        counts = dict(zip(views.STATUS_NAMES, kind.counters.tasks, strict=True))
        counts |= {"pending": counts["pending"] - kind.running, "running": kind.running}
        yield admin_pb2.KindStatus(kind=kind.spec, host_versions=[post.version for post in kind.posts], tasks=counts)


def read_entries(world: World, peer: Peer, request: pb.ReadEntriesRequest, _: None = None) -> None:
    page = conversations.read_entries(world, conversations.find(world, request.conversation), request.start)
    if page.kinds or not request.wait:
        world.reply(peer, pb.ReadEntriesResponse(page=page))
    else:
        key = conversations.key_of(request.conversation) + conversations.NEW_ENTRY
        waits.add_peer(world, key, peer, partial(read_entries, world, peer, request))


def read_state(world: World, peer: Peer, request: pb.ReadConversationStateRequest) -> None:
    response = pb.ReadConversationStateResponse()
    if conversation := conversations.find(world, request.conversation):
        prefix = conversations.part(conversation, STATE)
        start = prefix + request.after.encode() + b"\0" if request.HasField("after") else prefix + request.name.encode()
        found = world.store.scan(StateValue, prefix, start, start + b"\0" if request.HasField("name") else b"")
        page, response.more = pages.take(world, found, lambda row: len(row[0]) + len(row[1].value))
        for key, state in page:
            response.values.add(name=key[len(prefix) :].decode(), value=state.value)
    world.reply(peer, response)


def abort_conversation(world: World, peer: Peer, request: pb.AbortConversationRequest) -> None:
    response, most = pb.AbortConversationResponse(), world.tuning.work_inputs
    if conversation := conversations.find(world, request.conversation):
        prefix, start = conversations.part(conversation, ROOT), conversations.part(conversation, ROOT, request.start)
        page = list(islice(world.store.scan(Link, prefix, start), most))
        for task in filter(None, ledger.find(world, [link.id for _, link in page])):
            if request.background or not task.record.background:
                lifecycle.mark(world, task, AbortMark.FORCED if request.force else AbortMark.PLAIN)
        response.next = keys.last_number(page[-1][0]) + 1 if len(page) == most else 0
    world.reply(peer, response)


def wait_idle(world: World, peer: Peer, request: pb.WaitIdleRequest) -> None:
    conversation = conversations.find(world, request.conversation)
    what = conversations.ALL_IDLE if request.background else conversations.IDLE
    if conversation is None or conversations.is_idle(conversation, what):
        world.reply(peer, pb.WaitIdleResponse())
    else:
        waits.add_peer(world, conversation.key + what, peer, lambda _: world.reply(peer, pb.WaitIdleResponse()))


def delete_conversation(world: World, peer: Peer, request: admin_pb2.DeleteConversationRequest) -> None:
    if conversation := conversations.find(world, request.conversation):
        record = conversation.record
        if not conversations.is_idle(conversation, conversations.ALL_IDLE):
            message = f"conversation {record.id!r} has tasks that have not ended. Abort it, and wait until it is idle."
            raise TasukiError("conversation.busy", message)
        world.store.purge([keys.parts(keys.CONVERSATION_PART, record.number)], world.tuning.page_records)
        # Its record stays for as long as any of its tasks does.
        record.number, record.entries, record.has_state = world.token(), 0, False
        world.touched_conversations[conversation] = None
        if not record.tasks:
            conversations.forget(world, conversation)
    world.reply(peer, admin_pb2.DeleteConversationResponse())
