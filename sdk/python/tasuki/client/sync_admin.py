"""`SyncClient.admin`: the methods of `Admin`, blocking."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from types import GenericAlias
from typing import Concatenate, ParamSpec, TypeVar, get_args

from tasuki.client import blocking
from tasuki.client.admin import Admin
from tasuki.client.operations import Operations

P = ParamSpec("P")
T = TypeVar("T")

# Taken in one trip to the client's thread, unless the caller has chosen a page size.
_ITEMS_PER_TRIP = 50


class _Blocking:
    def __init__(self, operations: Callable[[], Operations]) -> None:
        self._operations = operations

    def _admin(self) -> Admin:
        operations = self._operations()
        return Admin(lambda: operations)


def _call(method: Callable[Concatenate[Admin, P], Awaitable[T]]) -> Callable[Concatenate[_Blocking, P], T]:
    @wraps(method)
    def call(self: _Blocking, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        admin = self._admin()
        return blocking.wait(lambda: method(admin, *arguments, **keywords))

    return call


def _listing(
    method: Callable[Concatenate[Admin, P], AsyncIterator[T]],
) -> Callable[Concatenate[_Blocking, P], Iterator[T]]:
    @wraps(method)
    def listing(self: _Blocking, /, *arguments: P.args, **keywords: P.kwargs) -> Iterator[T]:
        size = keywords.get("page_size") or _ITEMS_PER_TRIP
        return blocking.items(_grouped(method(self._admin(), *arguments, **keywords), size), self)

    # Or `help` and editors would show the wrapped method's `AsyncIterator`.
    signature = inspect.signature(method)
    items = GenericAlias(Iterator, get_args(signature.return_annotation))
    vars(listing)["__signature__"] = signature.replace(return_annotation=items)
    return listing


async def _grouped(items: AsyncIterator[T], size: object) -> AsyncGenerator[list[T]]:
    group: list[T] = []
    async for item in items:
        group.append(item)
        if len(group) == size:
            yield group
            group = []
    yield group


class SyncAdmin(_Blocking):
    status = _call(Admin.status)
    why = _call(Admin.why)
    cluster = _call(Admin.cluster)
    returned_letters = _listing(Admin.returned_letters)
    retry_returned_letters = _call(Admin.retry_returned_letters)
    drop_returned_letters = _call(Admin.drop_returned_letters)
    hosts = _call(Admin.hosts)
    drain_host = _call(Admin.drain_host)
    backup = _call(Admin.backup)
    relays = _listing(Admin.relays)
    pause_relay = _call(Admin.pause_relay)
    resume_relay = _call(Admin.resume_relay)
    compact_relay = _call(Admin.compact_relay)
    drop_reader = _call(Admin.drop_reader)
    delete_relay = _call(Admin.delete_relay)
    cells = _listing(Admin.cells)
    describe_cell = _call(Admin.describe_cell)
    cell_history = _call(Admin.cell_history)
    delete_cell = _call(Admin.delete_cell)
    dead_letters = _listing(Admin.dead_letters)
    tasks = _listing(Admin.tasks)
    task_tree = _call(Admin.task_tree)
    describe_relay = _call(Admin.describe_relay)
    release_cell = _call(Admin.release_cell)
    drop_dead_letters = _call(Admin.drop_dead_letters)
    drop_node = _call(Admin.drop_node)
    runs = _listing(Admin.runs)
    retry_run = _call(Admin.retry_run)
    skip_run = _call(Admin.skip_run)
    kinds = _call(Admin.kinds)
    retry_task = _call(Admin.retry_task)
    delete_conversation = _call(Admin.delete_conversation)
    add_schedule = _call(Admin.add_schedule)
    schedules = _call(Admin.schedules)
    next_ticks = _call(Admin.next_ticks)
    remove_schedule = _call(Admin.remove_schedule)
