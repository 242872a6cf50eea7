"""Makes up what a commit does, afresh each time that its function runs, and writes it down."""

from collections import defaultdict
from datetime import timedelta
from random import Random
from typing import Any

from tasuki import Ctx, Next, Tx
from tasuki_testkit.simulator.builds import NEW, OLD, Item
from tasuki_testkit.simulator.clock import Clock
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.tasks import builds
from tasuki_testkit.simulator.tasks.builds import POINTS, Job, Point, Running
from tasuki_testkit.simulator.tasks.deeds import Commit, Deeds, Sent
from tasuki_testkit.simulator.tasks.plan import CONVERSATIONS, KINDS, SIGNALS, STEPS, TaskPlan

POLICIES = "all_settled", "fail_fast", "any"


class Drafter:
    def __init__(self, plan: TaskPlan, deeds: Deeds, clock: Clock, random: Random) -> None:
        self._plan, self._deeds, self._clock, self._random = plan, deeds, clock, random
        self._offspring = plan.offspring
        # The ids of tasks that have been seen to run: in all, and by conversation.
        self.known: list[str] = []
        self._peers: defaultdict[str, list[str]] = defaultdict(list)

    def has(self, habit: str) -> bool:
        return self._random.random() < self._plan.habits.get(habit, 0)

    def padding(self) -> str:
        return "x" * self._random.randint(1, 700) * self.has("padding")

    def meet(self, task: Running) -> None:
        self.known.append(task.id)
        self._peers[task.conversation_id].append(task.id)

    def recent(self) -> str:
        return self._random.choice(self.known[-12:] or ["nobody"])

    def signal_to(self, id: str) -> tuple[Sent, dict[str, Any]]:
        random = self._random
        sent = Sent(next(self._deeds.numbers), id, random.choice(SIGNALS), random.choice((None, None, "once")))
        return sent, {"number": sent.number, "padding": self.padding()}

    def _kind(self, version: int) -> Any:
        return builds.task_class(self._plan.kinds[self._random.choice(KINDS)], OLD if version == 1 else NEW)

    def _job(self, commit: Commit, depth: int) -> Job:
        self._offspring -= 1
        return Job(f"t{commit.number}.{len(commit.starts)}", depth, padding=self.padding())

    def _signal_and_abort(self, commit: Commit, signal: Any, abort: Any) -> None:
        while self.has("signal"):
            sent, payload = self.signal_to(self.recent())
            signal(sent.target, sent.name, payload, sent.dedupe_id)
            commit.signals.append(sent)
        if self.has("abort"):
            commit.aborts.append(self.recent())
            abort(commit.aborts[-1])
        commit.is_risky |= bool(commit.signals or commit.aborts)

    def for_cell(self, item: Item, ctx: Ctx) -> None:
        random, commit = self._random, self._deeds.commit(None, item.uid)
        if self._offspring > 0 and random.random() < 0.5:
            job, conversation = self._job(commit, 1), random.choice((None, *CONVERSATIONS))
            id = random.choice((None, job.uid, f"shared-{self._clock.epoch_ms // 100}"))
            kind = self._kind(1)
            commit.kind, commit.starts[job.uid] = kind.name, ctx.start_task(kind, job, id, conversation)
        self._signal_and_abort(commit, ctx.signal, ctx.abort_task)
        ctx.emit({"uid": item.uid, "cause": commit.number})

    async def count(self, commit: Commit, tx: Tx) -> None:
        """Add to a counter, or move one's value to the other, slowly enough for others to get in between."""
        random = self._random
        names = random.sample(("x", "y"), random.randint(1, 2))
        for name in names:
            commit.reads[name] = await tx.get(name, int)
            await self._clock.sleep(random.choice((0, 1, 1, 30)) * random.random())
        commit.writes[names[0]] = total = 1 + sum(filter(None, commit.reads.values()))
        tx.set(names[0], total)
        for name in names[1:] if random.random() < 0.5 else ():
            commit.writes[name] = None
            tx.delete(name)

    def fill(self, commit: Commit, task: Running, tx: Tx | None, move: str) -> Next | None:
        """`move` is "stay" for no `Next`, "goto", or "any"."""
        assert commit.visit is not None
        is_ending = move == "any" and (
            commit.visit.is_abort or task.checkpoint.left <= 0 or self._random.random() < 0.1
        )
        children = list(task.checkpoint.children)
        if tx:
            children += self._effects(commit, task, tx, may_own=not (is_ending or commit.visit.is_abort))
            if move == "stay" or commit.writes or self.has("entries"):
                commit.entries = self._random.randint(1, 3)
                for index in range(commit.entries):
                    tx.append("did", [commit.number, index, self.padding()])
        if is_ending:
            usual = "aborted" if commit.visit.is_abort else "complete"
            commit.next = self._random.choice(("fail", "aborted", "complete")) if self.has("fail") else usual
            ending: Next = getattr(Next, commit.next)({"by": commit.number, "padding": self.padding()})
            return ending
        if move == "stay":
            return None
        point = self._random.choice(POINTS)(commit.number, task.checkpoint.left - 1, children, self.padding())
        commit.next = "goto"
        return Next.goto(point) if move == "goto" else self._go_on(commit, task, point)

    def _effects(self, commit: Commit, task: Running, tx: Tx, *, may_own: bool) -> list[str]:
        """Returns the new children."""
        random, children = self._random, list[str]()
        spawns = random.choice((1, 1, 2, 3, 6)) if task.input.depth and self._offspring > 0 and self.has("spawn") else 0
        for _ in range(spawns):
            if (owned := not self.has("unowned")) and not may_own:
                continue
            job, background = self._job(commit, task.input.depth - 1), not owned and random.random() < 0.4
            id = random.choice((None, job.uid))
            id = tx.spawn(self._kind(task.version), job, id=id, owned=owned, background=background)
            commit.starts[job.uid] = id
            children += [id] * owned
        while self.has("bridge"):
            item = {"uid": f"i{commit.number}.{len(commit.inputs)}", "key": f"k{random.randrange(4)}"}
            relay = commit.inputs[item["uid"]] = random.choice((RELAY, STEPS))
            if may_own and random.random() < 0.6:
                children.append(commit.starts.setdefault(item["uid"], tx.call(relay, item)))
            else:
                tx.send(relay, item)
        self._signal_and_abort(commit, tx.signal, tx.abort)
        return children

    def _go_on(self, commit: Commit, task: Running, point: Point) -> Next:
        random = self._random
        strangers = random.choices(self._peers[task.conversation_id][-8:], k=2) if self.has("strangers") else []
        if self.has("cycle"):
            commit.is_doomed, strangers = True, [random.choice((task.id, task.owner or task.id))]
        limit_ms = random.choice((0, 3, 20, 150))
        if strangers or (point.children and random.random() < 0.8):
            own = random.sample(point.children, random.choice((len(point.children), len(point.children) // 2)))
            commit.on, commit.next = own + strangers, random.choice(POLICIES[::2] if strangers else POLICIES)
            commit.is_risky |= bool(strangers) or not self._plan.keeps_all
            commit.limit_ms = random.choice((None, None, limit_ms))
            if random.random() < 0.7 and commit.next != "any":
                point.children = [id for id in point.children if id not in own]
            policy: Any = commit.next
            return Next.wait(point, commit.on, policy, _duration(commit.limit_ms))
        commit.next = random.choice(("goto", "sleep", "receive"))
        if commit.next == "sleep":
            commit.limit_ms = limit_ms
            return Next.sleep(point, _duration(limit_ms))
        if commit.next == "receive":
            commit.on, commit.limit_ms = random.sample(SIGNALS, random.randint(1, 2)), random.choice((None, limit_ms))
            return Next.receive(point, commit.on, _duration(commit.limit_ms))
        return Next.goto(point)


def _duration(ms: int | None) -> timedelta | None:
    return None if ms is None else timedelta(milliseconds=ms)
