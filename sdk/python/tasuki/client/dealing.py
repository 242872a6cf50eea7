"""Chooses ids for the tasks that `execute` starts, so that those of one moment fall on one shard.

Spread over several shards, they would make as many batches, each with its own messages and turns. But a shard
has only its share of the hosts' slots, so it gets no more in a row than it has lately had room to start at once.
"""

from collections.abc import Mapping

from tasuki_proto.ids import new_id
from tasuki_proto.sharding import shard_of

# Past this, a batch gains little, and other controllers could be sharing the work.
MOST_IN_A_ROW = 256


class Dealer:
    """Threads may share one. A race only changes where a task goes."""

    def __init__(self, shards: int) -> None:
        self._shards = shards
        # By kind and shard, as last heard.
        self._room: dict[tuple[str, int], int] = {}
        # By kind: the shard whose turn it is, and how many more it gets.
        self._turns: dict[str, tuple[int, int]] = {}

    def hear(self, shard: int, task_room: Mapping[str, int], answers: int) -> None:
        for kind in task_room:
            # Half is left to other clients.
            self._room[kind, shard] = min(task_room[kind] // 2, MOST_IN_A_ROW)
            turn, left = self._turns.get(kind, (shard, 0))
            # Callers that are answered together come back together, and a batch that is split stays split.
            self._turns[kind] = turn, left if left >= answers else 0

    def new_id(self, kind: str) -> str:
        if kind not in self._turns:
            return new_id()
        shard, left = self._turns[kind]
        if left <= 0:
            shard = (shard + 1) % self._shards
            left = self._room.get((kind, shard), 0)
        self._turns[kind] = shard, left - 1
        while shard_of(id := new_id(), self._shards) != shard:
            pass
        return id
