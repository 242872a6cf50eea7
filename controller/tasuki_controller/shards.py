"""The shards as the servers see them: how many there are, which are served here, and who has the rest."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from pathlib import Path

from tasuki_controller import recovery
from tasuki_controller.backups import Archives
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.embedded_log import EmbeddedLog
from tasuki_controller.shell import Shell
from tasuki_proto import transport
from tasuki_proto.v1 import cluster_pb2


@dataclass(frozen=True, slots=True)
class Owned:
    shell: Shell
    archives: Archives


class Shards(ABC):
    def __init__(self, count: int, secret: str = "") -> None:
        self.count, self.secret = count, secret
        self.owned: dict[int, Owned] = {}
        # Set to have `run` return, once it has handed over what it can.
        self.stopping = asyncio.Event()
        self._changed = asyncio.Event()

    def serve(self, index: int, owned: Owned | None) -> None:
        if owned:
            self.owned[index] = owned
        else:
            del self.owned[index]
        changed, self._changed = self._changed, asyncio.Event()
        changed.set()

    async def next_change(self) -> None:
        """Wait until this controller has gained or lost a shard."""
        await self._changed.wait()

    @abstractmethod
    async def run(self, address: str) -> None:
        """Serve, as the controller that others reach at `address`. Raises `TasukiError` if that has failed."""

    @abstractmethod
    def describe(self) -> cluster_pb2.GetClusterResponse:
        """In a cluster, this may be a quarter of a second old."""


class Alone(Shards):
    """The one shard of a controller with a store of its own."""

    def __init__(self, data: Path, owned: Owned) -> None:
        super().__init__(1)
        self._data = data
        self.serve(0, owned)

    async def run(self, address: str) -> None:
        with recovery.explained(self._data):
            await transport.first_to_end(*map(asyncio.create_task, (self.owned[0].shell.wait(), self.stopping.wait())))

    def describe(self) -> cluster_pb2.GetClusterResponse:
        return cluster_pb2.GetClusterResponse(shards=[cluster_pb2.ShardStatus()])


@asynccontextmanager
async def alone(data: Path, tuning: Tuning) -> AsyncIterator[Alone]:
    with recovery.open_disk(data) as disk, closing(EmbeddedLog(disk)) as log:
        with recovery.explained(data):
            shell = Shell(log, tuning)
        try:
            yield Alone(data, Owned(shell, Archives(disk)))
        finally:
            shell.stop()
