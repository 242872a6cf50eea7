"""Carries letters from one shard to another, badly."""

from tasuki_proto.v1 import peer_pb2 as pb
from tasuki_testkit.simulator.system import System

_MISHAPS = "delivery lost", "delivery repeated late", "delivery delayed", "confirmation lost"
_POLL_MS = 1000


class Courier:
    def __init__(self, origin: System, to: System, mishaps: float) -> None:
        name = f"courier from {origin.shard} to {to.shard}"
        self._system, self._to, self._mishaps, self._random = origin, to.shard, mishaps, origin.random(name)
        self._collector, self._deliverer = origin.client(name), to.client(name)
        self.on_duty = True

    async def run(self) -> None:
        clock, random, confirmed = self._system.clock, self._random, 0
        while self.on_duty:
            collected = await self._collector.ask(pb.CollectRequest(to=self._to, confirmed=confirmed), _POLL_MS)
            if collected is None:
                await clock.sleep(10)
                continue
            mishap = random.choice(_MISHAPS) if random.random() < self._mishaps else ""
            self._system.history.counts[f"fault: {mishap}" if mishap else "path: letters delivered"] += 1
            if mishap == "delivery lost":
                continue
            if mishap == "delivery repeated late":
                clock.spawn(self._repeat(collected.delivery))
            elif mishap == "delivery delayed":
                await clock.sleep(random.uniform(0, 200))
            received = (await self._deliverer.ask(collected.delivery)).received
            confirmed = 0 if mishap == "confirmation lost" else received

    async def _repeat(self, delivery: pb.DeliverRequest) -> None:
        await self._system.clock.sleep(self._random.uniform(0, 300))
        await self._deliverer.ask(delivery)
