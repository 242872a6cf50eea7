"""Finds a task: on the shard of its id, or else, if it is a child or in a named conversation, on another."""

import asyncio
from collections.abc import Iterable
from typing import Any

from tasuki_controller.core.tasks import ledger
from tasuki_controller.gateway.gathering import ask_all, running
from tasuki_controller.gateway.owners import Owners
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2, client_pb2, peer_pb2

NOT_FOUND = "task.not_found"


async def locate(owners: Owners, id: str) -> int:
    home = shard_of(id, owners.count)
    if (index := await _having(owners, home, id)) is None and (index := await after_miss(owners, id)) is None:
        raise ledger.not_found(id)
    return index


async def after_miss(owners: Owners, id: str) -> int | None:
    """Where a task is that the shard of its id did not have, which may be that shard by now."""
    if owners.count == 1:
        return None
    home = shard_of(id, owners.count)
    if (found := await _among(owners, (index for index in range(owners.count) if index != home), id)) is not None:
        return found
    # The caller may have had the id from a commit whose letter is still on its way.
    await ask_all(owners, peer_pb2.AwaitStartsRequest())
    return await _among(owners, range(owners.count), id)


async def _among(owners: Owners, indexes: Iterable[int], id: str) -> int | None:
    """A shard that is not served matters only if no other has the task."""
    failure = None
    async with running(_having(owners, index, id) for index in indexes) as looks:
        for look in asyncio.as_completed(looks):
            try:
                if (index := await look) is not None:
                    return index
            except TasukiError as error:
                failure = error
    if failure:
        raise failure
    return None


async def _having(owners: Owners, index: int, id: str) -> int | None:
    try:
        await owners.ask(index, admin_pb2.ReadTaskTreeRequest(id=id, limit=1))
    except TasukiError as error:
        if error.code != NOT_FOUND:
            raise
        return None
    return index


async def ask(owners: Owners, request: Any) -> Any:
    """Put a request about the task `request.id` to the shard that has it."""
    home = shard_of(request.id, owners.count)
    try:
        answer = await owners.ask(home, request)
    except TasukiError as error:
        if error.code != NOT_FOUND or (other := await after_miss(owners, request.id)) is None:
            raise
    else:
        if answer != client_pb2.GetTaskResponse() or (other := await after_miss(owners, request.id)) is None:
            return answer
    return await owners.ask(other, request)
