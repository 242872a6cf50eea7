"""Lists whose rows are on every shard, a page at a time."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any

from tasuki_controller.core import keys
from tasuki_controller.core.pages import ROW_BYTES
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.gateway import lookup
from tasuki_controller.gateway.gathering import ask_all
from tasuki_controller.gateway.owners import Owners
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of_conversation
from tasuki_proto.v1 import admin_pb2 as pb

_PAGE = Tuning()
_INDEX_BYTES = 2


def _merge(
    pages: Iterable[tuple[Sequence[Any], str]], name: Callable[[Any], str], limit: int = 0, *, descending: bool = False
) -> tuple[list[Any], str]:
    """Each page, and the result, has its rows and the name to go on after, which is empty if it is the last.

    No row is given past the nearest of those names, as that shard may have one to come before it.
    """
    parts, ends = zip(*pages, strict=True)
    end = (max if descending else min)(filter(None, ends), default="")
    page, size = list[Any](), 0
    # Two shards can have a task with one id, and a page must not end between those.
    for key, group in groupby(sorted((row for part in parts for row in part), key=name, reverse=descending), name):
        if end and (key < end if descending else key > end):
            break
        rows = list(group)
        size += sum(row.ByteSize() + ROW_BYTES for row in rows)
        if page and (len(page) + len(rows) > _PAGE.page(limit) or size > _PAGE.page_bytes):
            return page, name(page[-1])
        page += rows
    return page, end


async def relays(owners: Owners, request: pb.ListRelaysRequest) -> pb.ListRelaysResponse:
    pages = [(page.relays, page.next) for page in await ask_all(owners, request)]
    rows, end = _merge(pages, attrgetter("name"), request.limit)
    return pb.ListRelaysResponse(relays=rows, next=end)


async def schedules(owners: Owners, request: pb.ListSchedulesRequest) -> pb.ListSchedulesResponse:
    def name(status: pb.ScheduleStatus) -> str:
        return status.schedule.name

    pages = [(page.schedules, name(page.schedules[-1]) if page.more else "") for page in await ask_all(owners, request)]
    rows, end = _merge(pages, name)
    return pb.ListSchedulesResponse(schedules=rows, more=bool(end))


async def returned_letters(owners: Owners, request: pb.ListReturnedLettersRequest) -> pb.ListReturnedLettersResponse:
    pages = [(page.letters, page.next) for page in await ask_all(owners, request)]
    rows, end = _merge(pages, attrgetter("id"), request.limit)
    return pb.ListReturnedLettersResponse(letters=rows, next=end)


async def tasks(owners: Owners, request: pb.ListTasksRequest) -> Any:
    if request.conversation:
        return await owners.ask(shard_of_conversation(request.conversation, owners.count), request)
    question = pb.ListTasksRequest()
    question.CopyFrom(request)
    question.after = b""
    if request.status in ("pending", "blocked"):
        return await _tasks_in_line(owners, question, request.after)
    question.after_id = request.after_id or request.after.decode(errors="replace")
    pages = [(page.tasks, _id_in(page.next)) for page in await ask_all(owners, question)]
    rows, end = _merge(pages, attrgetter("id"), request.limit, descending=request.descending)
    return pb.ListTasksResponse(tasks=rows, next=end.encode())


def _id_in(key: bytes) -> str:
    return key[len(keys.task_index(0) if key.startswith(keys.TASK_INDEX) else keys.TASK) :].decode()


async def _tasks_in_line(owners: Owners, question: pb.ListTasksRequest, after: bytes) -> pb.ListTasksResponse:
    """Each shard has lines of its own, so they come shard by shard. `next` is a shard's index and its own `next`."""
    order, most = range(owners.count)[:: -1 if question.descending else 1], _PAGE.page(question.limit)
    first, response = order[0], pb.ListTasksResponse()
    if question.after_id:
        first = await lookup.locate(owners, question.after_id)
    elif after:
        first, question.after = int.from_bytes(after[:_INDEX_BYTES]), after[_INDEX_BYTES:]
    if first not in order:
        raise TasukiError("request.invalid", "`after` is not the `next` of a page of this list. Start again.")
    for index in order[order.index(first) :]:
        question.limit = most - len(response.tasks)
        page = await owners.ask(index, question)
        response.tasks.extend(page.tasks)
        # A page that is full always has a `next`, so the next shard is asked for at least one.
        if page.next:
            response.next = index.to_bytes(_INDEX_BYTES) + page.next
            break
        question.after, question.after_id = b"", ""
    return response
