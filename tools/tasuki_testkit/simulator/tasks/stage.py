"""User code for tasks: how each handler behaves, and misbehaves. It makes new choices on every attempt."""

from asyncio import CancelledError
from collections.abc import Callable
from functools import cache
from typing import Any

from tasuki import Ctx, NonRetryable, Tx
from tasuki.definition import Definition
from tasuki_host.tasks.served import ServedKind
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2
from tasuki_testkit.simulator.builds import Item
from tasuki_testkit.simulator.clock import Clock, Future
from tasuki_testkit.simulator.history import History
from tasuki_testkit.simulator.scenario import Scenario
from tasuki_testkit.simulator.tasklets import Stage
from tasuki_testkit.simulator.tasks import builds
from tasuki_testkit.simulator.tasks.builds import TIMEOUT_MS, Running
from tasuki_testkit.simulator.tasks.deeds import Commit, Deeds, Visit, Woke
from tasuki_testkit.simulator.tasks.drafts import Drafter
from tasuki_testkit.simulator.tasks.plan import TaskPlan

_TROUBLES = "flaky", "refused", "slow", "hanging"


class TaskStage(Stage):
    def __init__(self, plan: TaskPlan, scenario: Scenario, clock: Clock, history: History) -> None:
        super().__init__(scenario, clock, history)
        self.plan, self.deeds = plan, Deeds()
        self.drafter = Drafter(plan, self.deeds, clock, self._random)
        # The uids of tasks that kill their host, until someone cures them.
        self.killers: set[str] = set()
        # Has a client abort the task with this id.
        self.provoke: Callable[[str], object] = lambda id: None
        self._app = cache(lambda release: builds.build(self, plan, release))
        self.build = cache(self._build)

    def _build(self, release: str) -> tuple[host_pb2.Hello, list[Definition]]:
        hello, definitions = self._app(release).describe("host")
        for spec in hello.kinds:
            if slots := self.plan.kinds[spec.name].slots:
                spec.slots = slots
        return hello, definitions

    def kinds(self, release: str) -> list[ServedKind]:
        return [ServedKind(*pair) for pair in self._app(release).tasks]

    def run_cell(self, item: Item, ctx: Ctx) -> None:
        self.drafter.for_cell(item, ctx)
        self.takes_ms = self._random.choice((1, 1, 1, 40)) * self._random.random()
        if self._random.random() < self._scenario.troubles.get("flaky", 0):
            raise ConnectionError("failed")

    def run_threaded(self, task: Running) -> Any:
        visit = self._enter(task)
        self.takes_ms = self._duration_ms(visit)
        return None if self._fails(visit) else self._draft(task, visit, "any", [])

    async def run_async(self, task: Running) -> Any:
        random, has, visit = self._random, self.drafter.has, self._enter(task)
        try:
            await (Future() if self.kills else self._clock.sleep(self._duration_ms(visit)))
        except CancelledError:
            if not has("stubborn"):
                raise
            await self._clock.sleep(random.choice((1, 60)) * random.random())
        while has("memo"):
            name = random.choice("mn")
            visit.memoized[name] = await task.memo(name, [next(self.deeds.numbers), self.drafter.padding()])
        if has("entries") and random.random() < 0.2:
            self.deeds.listings.append([entry.data for entry in await task.entries()])
        if random.random() < 0.25:
            await self._commit(task, visit, random.choice(("stay", "goto")))
        if self._fails(visit):
            return None
        if random.random() < 0.3:
            return self._draft(task, visit, "any", [])
        while not await self._commit(task, visit, "any"):
            pass
        return None

    def _enter(self, task: Running) -> Visit:
        random, troubles, uid = self._random, self._scenario.troubles, task.input.uid or task.id
        holder: Any = task._holder
        visit = Visit(
            number=next(self.deeds.numbers),
            lease=holder.lease,
            uid=uid,
            step=self._clock.step,
            is_abort=holder.order.abort,
            after=task.checkpoint.by,
            version=task.version,
            migrations=task.input.migrations,
            key=task.idempotency_key,
            interrupted_key=task.interrupted_key,
            woke=Woke(task.results, task.signal, task.timed_out),
            memos=dict(task.memos),
            trouble=next((name for name in _TROUBLES if random.random() < troubles.get(name, 0) / 2), ""),
        )
        if self.drafter.has("idle"):
            visit.trouble = "idle"
        elif task.checkpoint.children and self.drafter.has("provoke"):
            visit.trouble = "slow"
            self.provoke(task.id)
        if random.random() < troubles.get("killing", 0) / 3:
            self.killers.add(uid)
        self.kills = uid in self.killers
        self.deeds.visits[uid].append(visit)
        self.drafter.meet(task)
        return visit

    def _duration_ms(self, visit: Visit) -> float:
        # Some that hang return just as the timeout strikes, so that the commit and the cancellation cross.
        spans = {"slow": (20, 90), "hanging": (TIMEOUT_MS - 15, TIMEOUT_MS + self._random.choice((5, 300)))}
        return self._random.uniform(*spans.get(visit.trouble, (0, 2)))

    def _fails(self, visit: Visit) -> bool:
        """Raises, or returns whether to return with nothing."""
        if visit.trouble in ("flaky", "refused"):
            raise NonRetryable("refused") if visit.trouble == "refused" else ConnectionError("failed")
        return visit.trouble == "idle"

    def _draft(self, task: Running, visit: Visit, move: str, runs: list[Commit]) -> Any:
        """A `Next` or a commit function, which adds each of its runs to `runs`."""

        def plain(tx: Tx | None) -> Any:
            runs.append(commit := self.deeds.commit(visit))
            return self.drafter.fill(commit, task, tx, move)

        async def counting(tx: Tx) -> Any:
            self._history.counts["path: commit function run again"] += bool(runs)
            runs.append(commit := self.deeds.commit(visit))
            await self.drafter.count(commit, tx)
            return self.drafter.fill(commit, task, tx, move)

        if move != "stay" and self._random.random() < 0.25:
            return plain(None)
        return counting if self.drafter.has("state") else plain

    async def _commit(self, task: Running, visit: Visit, move: str) -> bool:
        runs: list[Commit] = []
        try:
            await task.commit(self._draft(task, visit, move, runs))
        except TasukiError as error:
            if error.code == "task.aborted":
                raise
            runs[-1].refusal = error.code
            self._history.counts[f"path: commit refused with {error.code}"] += 1
            return False
        return True
