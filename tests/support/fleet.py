"""The controllers of a cluster, with hosts and clients, inside the test's own process."""

import asyncio
import socket
from contextlib import AsyncExitStack, closing
from itertools import count

from support.embedded import Embedded, eventually
from support.ports import held_address
from support.proxy import Proxy
from tasuki_controller import server
from tasuki_proto.sharding import shard_of


class Fleet(Embedded):
    """`address` is what its hosts are given. Set it before adding one."""

    def __init__(self, directory, url, shards):
        super().__init__(directory)
        self.url, self.shards = url, shards
        self.controllers = []
        self.stack = AsyncExitStack()
        self._serving, self._numbers = {}, count()

    def unused_address(self):
        return self.stack.enter_context(held_address())

    def silent_address(self):
        """It takes connections and says nothing, as a frozen controller does."""
        return f"127.0.0.1:{self.stack.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"

    async def join(self, listen="127.0.0.1:0", advertise=None, **options):
        """Returns once every controller has its share of the shards. `options` are for `server.serve`."""
        directory, stack = self.directory / str(next(self._numbers)), AsyncExitStack()
        serving = server.serve(directory, listen, log=self.url, shards=self.shards, advertise=advertise, **options)
        self.controllers.append(controller := await stack.enter_async_context(serving))
        self._serving[controller.address] = stack

        async def is_balanced():
            shares = [len(each.shards.owned) for each in self.controllers]
            return sum(shares) == self.shards and max(shares) - min(shares) <= 1

        await eventually(is_balanced)
        return controller

    async def join_behind_proxy(self):
        proxy = self.stack.enter_context(closing(Proxy(listen := self.unused_address())))
        return await self.join(listen, proxy.address), proxy

    async def leave(self, controller):
        """It hands its shards over first."""
        controller.stop()
        await controller.wait()
        await self.lose(controller)

    async def lose(self, controller):
        """It hands nothing over."""
        self.controllers.remove(controller)
        await self._serving.pop(controller.address).aclose()

    def owner_of(self, shard):
        return next(each for each in self.controllers if shard in each.shards.owned)

    def stranger_to(self, shard):
        return next(each for each in self.controllers if shard not in each.shards.owned)

    def worlds(self):
        return {index: owned.shell.world for each in self.controllers for index, owned in each.shards.owned.items()}

    def name_on(self, shard, prefix="n"):
        return next(name for n in count() if shard_of(name := f"{prefix}{n}", self.shards) == shard)

    async def close(self):
        await self.stop_hosts()
        await self.stack.aclose()
        await asyncio.gather(*(stack.aclose() for stack in self._serving.values()))
