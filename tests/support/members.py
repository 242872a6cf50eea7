"""The controllers of one cluster, inside the test's own process."""

import asyncio
from contextlib import AsyncExitStack
from itertools import count

from support.embedded import eventually
from tasuki_controller import server
from tasuki_proto.sharding import shard_of


class Members:
    def __init__(self, directory, url, shards, **options):
        """`options` are for `server.serve`."""
        self.directory, self.shards = directory, shards
        self._options, self._numbers, self._stacks = options | {"log": url, "shards": shards}, count(), {}

    @property
    def controllers(self):
        return list(self._stacks)

    async def add(self, **options):
        stack, data = AsyncExitStack(), self.directory / f"controller-{next(self._numbers)}"
        serving = server.serve(data, "127.0.0.1:0", **{"http": "127.0.0.1:0"} | self._options | options)
        controller = await stack.enter_async_context(serving)
        self._stacks[controller] = stack
        return controller

    async def settled(self):
        """Wait until the shards are shared out evenly, and every controller knows where each is."""

        async def is_settled():
            owners = {index: each.address for each in self.controllers for index in each.shards.owned}
            shares = [len(each.shards.owned) for each in self.controllers]
            maps = [dict(enumerate(it.owner for it in each.shards.describe().shards)) for each in self.controllers]
            return sum(shares) == self.shards and max(shares) - min(shares) <= 1 and all(it == owners for it in maps)

        await eventually(is_settled, 60)

    def owner_of(self, index):
        return next(each for each in self.controllers if index in each.shards.owned)

    def stranger_to(self, index):
        return next(each for each in self.controllers if index not in each.shards.owned)

    def name_on(self, index, prefix):
        return next(name for n in count() if shard_of(name := f"{prefix}{n}", self.shards) == index)

    async def hand_over(self, controller):
        """As on SIGTERM."""
        controller.stop()
        await controller.wait()
        await self.remove(controller)

    async def remove(self, controller):
        """With no handover."""
        await self._stacks.pop(controller).aclose()

    async def close(self):
        await asyncio.gather(*map(self.remove, self.controllers))
