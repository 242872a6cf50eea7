"""The person on call for sagas: retries or skips the hooks of stuck runs, and rolls out a new graph."""

from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.sagas.clients import Requests
from tasuki_testkit.simulator.sagas.tasklets import SagaStage
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.system import System


class RunOperator:
    def __init__(self, system: System, stage: SagaStage, requests: Requests) -> None:
        self._system, self._stage, self._requests = system, stage, requests
        self._random, self._client = system.random("run operator"), system.client("run operator")
        self.on_call = True

    async def listed(self, status: str) -> list[str]:
        request, ids = pb.ListRunsRequest(relay=RELAY, status=status), list[str]()
        while True:
            page = await self._client.ask(request)
            ids += [run.id for run in page.runs]
            if not page.next:
                return ids
            request.after = page.next

    async def keep_resuming(self) -> None:
        while self.on_call:
            await self._system.clock.sleep(self._stage.plan.neglect_ms * self._random.uniform(0.3, 1))
            for id in await self.listed("stuck"):
                await self._resume(id)

    async def _resume(self, id: str) -> None:
        random = self._random
        choice = "cure" if self._stage.plan.is_fixed else random.choice(("cure", "cure", "retry", "skip"))
        if choice == "cure":
            self._stage.cure_hooks(id)
        elif choice == "skip":
            self._requests.skips[id] = self._requests.skips.get(id, 0) + 1
        request = pb.ResumeRunRequest(relay=RELAY, id=id, skip=choice == "skip", nonce=random.randbytes(8))
        try:
            await self._client.ask(request)
        except TasukiError as error:
            # A repeat may come after the run has passed its retention.
            is_gone = error.code == "run.not_found" and self._stage.plan.retention_seconds is not None
            require(is_gone, "a stuck run can be resumed", error)
        self._system.history.counts[f"path: hook {'skipped' if request.skip else 'retried'}"] += 1
        # A copy of the request that arrived after the next one would count as a new request.
        await self._system.quiet()

    async def roll_out(self) -> None:
        system, last = self._system, str(len(self._stage.plan.graphs) - 1)
        await system.clock.sleep(self._random.random() * system.scenario.storm_ms)
        self._stage.releases = [last]
        while outdated := [host for host in system.hosts if host.release != last]:
            self._random.choice(outdated).drain(self._random.choice((2, 100)))
            await system.clock.sleep(self._random.uniform(10, 200))
