"""The person on call: releases held Cells, replaces hosts that block Cells, and redrives or drops dead letters."""

from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.history import copy_uid, require, uid_of
from tasuki_testkit.simulator.system import System


class Operator:
    def __init__(self, system: System) -> None:
        self._system, self._history = system, system.history
        self._random, self.client = system.random("operator"), system.client("operator")
        self._relay = system.scenario.relay
        self.on_call = True

    async def describe(self) -> admin_pb2.DescribeRelayResponse:
        status: admin_pb2.DescribeRelayResponse = await self.client.ask(
            admin_pb2.DescribeRelayRequest(relay=self._relay)
        )
        return status

    async def keep_unparking(self) -> None:
        while self.on_call:
            await self._system.clock.sleep(self._random.uniform(50, 400))
            parked = [(node.name, cell) for node in (await self.describe()).nodes for cell in node.parked]
            for node, cell in parked:
                if cell.reason == admin_pb2.PARK_REASON_HELD:
                    await self._release(node, cell.key)
            if codes := [cell.error.code for _, cell in parked if cell.reason == admin_pb2.PARK_REASON_BLOCKED]:
                self._history.counts.update(f"path: blocked by {code}" for code in codes)
                self._random.choice(self._system.hosts).drain(100)

    async def _release(self, node: str, key: str) -> None:
        require(self._system.scenario.nodes[node].holds, "only a node that asks for it holds", node)
        skip = self._random.random() < 0.5
        if not skip:
            for visit, executions in self._history.executions.items():
                if visit[0] == node and executions[-1].key == key:
                    self._system.stage.cure(*visit)
        try:
            await self.client.ask(admin_pb2.ReleaseCellRequest(relay=self._relay, node=node, key=key, skip=skip))
            self._history.counts["path: hold skipped" if skip else "path: hold released"] += 1
        except TasukiError as error:
            # The request may have been sent twice.
            require(error.code in ("cell.not_held", "host.unavailable"), "a held Cell can be released", error)

    async def keep_resolving(self) -> None:
        random = self._random
        for _ in range(random.randint(0, 4)):
            await self._system.clock.sleep(random.random() * (self._system.scenario.storm_ms + 300) / 2)
            letters = await self.dead_letters()
            chosen = [letter for letter in letters if random.random() < 0.7]
            request = pb.ResolveDeadLettersRequest(relay=self._relay, drop=random.random() < 0.2)
            if request.drop or random.random() < 0.5:
                request.ids.extend(letter.id for letter in chosen)
            elif letters:
                # Without the bound, a letter could be made and redriven in one batch, and the history would miss it.
                request.all, request.through = True, letters[-1].id
            if request.drop:
                self._history.dropped.update(request.ids)
            for letter in chosen:
                is_copy = self._system.scenario.nodes[letter.node].routed and letter.HasField("key")
                self._system.stage.cure(letter.node, copy_uid(uid_of(letter.input), letter.key if is_copy else None))
            await self._resolve(request)

    async def _resolve(self, request: pb.ResolveDeadLettersRequest) -> None:
        while True:
            page = await self.client.ask(request)
            self._history.counts["path: dropped" if request.drop else "path: redriven"] += page.count
            if not page.more:
                return
            request.after, request.through = page.last, page.through

    async def dead_letters(self) -> list[pb.DeadLetter]:
        letters: list[pb.DeadLetter] = []
        while True:
            after = letters[-1].id if letters else 0
            page = await self.client.ask(pb.ListDeadLettersRequest(relay=self._relay, after=after))
            letters += page.dead_letters
            if not page.more:
                return letters
