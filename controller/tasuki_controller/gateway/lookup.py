"""Finds a task: on the shard of its id, or else, if it is a child or in a named conversation, on another."""

import asyncio
from typing import Any

from tasuki_controller.core.tasks import ledger
from tasuki_controller.gateway.gathering import running
from tasuki_controller.gateway.owners import Owners
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2, client_pb2

NOT_FOUND = "task.not_found"


async def locate(owners: Owners, id: str) -> int:
    home = shard_of(id, owners.count)
    if (index := await _having(owners, home, id)) is None and (index := await elsewhere(owners, id)) is None:
        raise ledger.not_found(id)
    return index


async def elsewhere(owners: Owners, id: str) -> int | None:
    """A shard that is not served matters only if no other has the task."""
    home, failure = shard_of(id, owners.count), None
    async with running(_having(owners, index, id) for index in range(owners.count) if index != home) as looks:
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
        if error.code != NOT_FOUND or (other := await elsewhere(owners, request.id)) is None:
            raise
    else:
        if answer != client_pb2.GetTaskResponse() or (other := await elsewhere(owners, request.id)) is None:
            return answer
    return await owners.ask(other, request)
