"""Carries letters from each shard that is owned here to each other shard."""

import asyncio
import logging

from tasuki_controller.gateway.owners import Owners, ask_core
from tasuki_controller.shards import Owned
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import peer_pb2

_RETRY_SECONDS = 1.0

log = logging.getLogger("tasuki.controller")


async def run(owners: Owners) -> None:
    await transport.first_to_end(*(asyncio.create_task(_employ(owners, index)) for index in range(owners.count)))


async def _employ(owners: Owners, sender: int) -> None:
    while True:
        while not (owned := owners.shards.owned.get(sender)):
            await owners.shards.next_change()
        couriers = (_carry(owners, owned, sender, to) for to in range(owners.count) if to != sender)
        await transport.first_to_end(*map(asyncio.create_task, (_until_lost(owners, owned, sender), *couriers)))


async def _until_lost(owners: Owners, owned: Owned, index: int) -> None:
    while owners.shards.owned.get(index) is owned:
        await owners.shards.next_change()


async def _carry(owners: Owners, owned: Owned, sender: int, to: int) -> None:
    confirmed, is_held_up = 0, False
    while True:
        try:
            collected = await ask_core(owned.shell, peer_pb2.CollectRequest(to=to, confirmed=confirmed))
            confirmed, is_held_up = (await owners.ask(to, collected.delivery)).received, False
        except TasukiError as error:
            if not is_held_up:
                log.warning("letters from shard %d to shard %d are kept for later: %s", sender, to, error.message)
            is_held_up = True
            await asyncio.sleep(_RETRY_SECONDS)
