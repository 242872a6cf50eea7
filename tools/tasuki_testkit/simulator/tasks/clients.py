"""Clients that start tasks, signal them, wait for them and abort them, and use conversations and the flow."""

from collections.abc import Coroutine
from typing import Any

import msgspec

from tasuki import failure
from tasuki.client import routes
from tasuki.client.outbox import Route
from tasuki.tasks.records import Outcome
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.clock import Future
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.tasks.builds import Job
from tasuki_testkit.simulator.tasks.plan import CONVERSATIONS, KINDS
from tasuki_testkit.simulator.tasks.stage import TaskStage


class User:
    def __init__(self, system: System, stage: TaskStage, name: str) -> None:
        self._system, self._clock, self._plan = system, system.clock, stage.plan
        self._deeds, self._drafter = stage.deeds, stage.drafter
        self._random, self.client = system.random(name), system.client(name)
        self._ids: list[str] = []

    async def run(self) -> None:
        """Returns when every request is resolved."""
        random, scenario, pending = self._random, self._system.scenario, list[Future]()
        count = max(2, scenario.inputs // scenario.clients)
        for _ in range(count):
            pending.append(self._clock.spawn(self._tolerate(self._choose() if self._ids else self._start())))
            if random.random() < 0.6:
                await self._clock.sleep(3 * (scenario.storm_ms + 100) / count * random.random())
        for resolved in pending:
            await resolved

    def _choose(self) -> Coroutine[Any, Any, None]:
        random = self._random
        id = random.choice((self._drafter.recent(), random.choice(self._ids[-4:])))
        conversation = random.choice((*CONVERSATIONS, OWN_CONVERSATION + random.choice(self._ids)))
        if self._drafter.has("client aborts"):
            return self.abort(id, random.random() < 0.4) if random.random() < 0.7 else self._abort_all(conversation)
        choice = random.random()
        if choice < 0.45:
            return self._start()
        if choice < 0.7:
            return self.signal(id)
        if choice < 0.85:
            return self._send() if choice < 0.8 else self._append(conversation)
        return self._wait(id) if choice < 0.92 else self._wait_idle(conversation)

    def abort_soon(self, id: str) -> Future:
        return self._clock.spawn(self._tolerate(self.abort(id, self._random.random() < 0.3)))

    async def _tolerate(self, request: Coroutine[Any, Any, None]) -> None:
        try:
            await request
        except TasukiError as error:
            require(error.code in ("task.not_found", "conversation.not_found"), "a sound request is served", error)

    async def _submit(self, route: Route, value: object, id: str = "") -> Any:
        self.client.outbox.add(route, msgspec.json.encode(value), id, waiter := Future())
        self._clock.after(0, self.client.flush)
        return await waiter

    async def _start(self) -> None:
        random, uid = self._random, f"c{next(self._deeds.numbers)}"
        id = random.choice(self._ids) if self._ids and self._drafter.has("reuse") else uid
        self._ids.append(id)
        route = routes.start_route(
            verb := random.choice((pb.VERB_START_TASK, pb.VERB_EXECUTE)),
            random.choice(KINDS),
            2 if self._system.scenario.upgrades and random.random() < 0.2 else 1,
            random.choice(CONVERSATIONS) if random.random() < self._plan.named else None,
            random.random() < 0.15,
            None,
        )
        job = Job(uid, random.randint(0, 3), padding=self._drafter.padding())
        # A start is not repeated where its task may have expired, as it would then start another.
        for _ in range(random.choice((1, 1, 2)) if self._plan.keeps_all else 1):
            try:
                answer = await self._submit(route, job, id)
            except TasukiError as error:
                if error.code != "input.id_conflict":
                    require(not self._plan.keeps_all, "a task that is kept can be waited for", error)
                    raise
                require(self._ids.count(id) > 1 and uid not in self._deeds.starts, "only another start conflicts", uid)
                self._deeds.starts[uid] = False
                return
            self._deeds.starts[uid] = True
            if verb == pb.VERB_EXECUTE:
                self._deeds.outcomes.append(failure.decode(Outcome, answer[0], Any))

    async def _wait(self, id: str) -> None:
        [answer] = await self._submit((pb.VERB_WAIT_TASK, "", "", None), None, id)
        self._deeds.outcomes.append(failure.decode(Outcome, answer, Any))

    async def signal(self, id: str) -> None:
        sent, payload = self._drafter.signal_to(id)
        self._deeds.signals[sent] = False
        [answer] = await self._submit(routes.signal_route(sent.name, sent.dedupe_id), payload, id)
        self._deeds.signals[sent] = answer == b"true"

    async def _send(self) -> None:
        uids = [f"s{next(self._deeds.numbers)}" for _ in range(self._random.choice((1, 5)))]
        self._deeds.sends += uids
        bodies = [msgspec.json.encode({"uid": uid, "key": f"k{self._random.randrange(4)}"}) for uid in uids]
        self.client.outbox.add_many(RELAY, bodies, [""] * len(uids), None, waiter := Future())
        self.client.flush()
        await waiter

    async def _append(self, conversation: str) -> None:
        number = next(self._deeds.numbers)
        [offset] = await self._submit(routes.append_route(conversation, "said"), [number, 0, ""])
        self._deeds.appends[number] = int(offset)

    async def abort(self, id: str, force: bool) -> None:
        self._deeds.aborts[id] += 1
        await self.client.ask(pb.AbortTaskRequest(id=id, force=force))

    async def _abort_all(self, conversation: str) -> None:
        background, force = self._random.random() < 0.5, self._random.random() < 0.3
        self._deeds.aborts[conversation, background] += 1
        request = pb.AbortConversationRequest(conversation=conversation, background=background, force=force)
        while start := (await self.client.ask(request)).next:
            request.start = start

    async def _wait_idle(self, conversation: str) -> None:
        background, asked = self._random.random() < 0.5, self._clock.step
        await self.client.ask(pb.WaitIdleRequest(conversation=conversation, background=background))
        self._deeds.idle_waits.append((conversation, background, asked, self._clock.step))
