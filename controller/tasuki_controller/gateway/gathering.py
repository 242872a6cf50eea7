"""Puts one request to several shards at once."""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from google.protobuf.message import Message

from tasuki_controller.gateway.owners import Owners, unavailable
from tasuki_proto.errors import TasukiError

T = TypeVar("T")

# For a report of how things stand: how long it waits for a shard to have an owner, and for that to answer.
_OWNER_SECONDS = 1.0
_ANSWER_SECONDS = 5.0


@asynccontextmanager
async def running(jobs: Iterable[Coroutine[Any, Any, T]]) -> AsyncIterator[list[asyncio.Task[T]]]:
    """Unlike a task group, it leaves the others running when one fails, and raises nothing of its own."""
    tasks = list(map(asyncio.create_task, jobs))
    try:
        yield tasks
    finally:
        await end_all(tasks)


async def end_all(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """What they raise is dropped."""
    await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)


async def ask_all(owners: Owners, request: Message) -> list[Any]:
    """By shard. Raises if any fails, since a list with a part missing would be taken for the whole."""
    async with running(owners.ask(index, request) for index in range(owners.count)) as asks:
        return await asyncio.gather(*asks)


async def sound_all(owners: Owners, request: Message) -> list[Any]:
    """By shard: the answer, or the `TasukiError`. It does not wait out a takeover."""
    async with running(sound(owners, index, request) for index in range(owners.count)) as asks:
        return await asyncio.gather(*asks)


async def sound(owners: Owners, index: int, request: Message) -> Any:
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            return await owners.ask(index, request, patience=_OWNER_SECONDS)
    except TimeoutError:
        return unavailable(index, f"its owner has not answered in {_ANSWER_SECONDS:g} s")
    except TasukiError as error:
        return error
