"""Clients that start runs with every verb, repeat their ids, wait for them and cancel them."""

from dataclasses import dataclass, field
from itertools import count
from typing import Any

import msgspec

from tasuki.client.outbox import Route
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.clock import Future
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.sagas import values
from tasuki_testkit.simulator.sagas.plan import SagaPlan
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.system import System


@dataclass(slots=True, eq=False)
class Request:
    verb: pb.Verb.ValueType
    # An id may be empty. A wait has no input.
    inputs: list[tuple[str, Any]]
    asked_step: int
    output: str = ""
    deadline_seconds: float | None = None
    error: str = ""
    answer: list[bytes] | None = None


@dataclass(slots=True)
class Requests:
    """All that clients and the operator have asked for."""

    submits: list[Request] = field(default_factory=list)
    # By run id: the answers to its cancels, how often it was to skip a hook, and what `GetRun` said.
    cancels: dict[str, list[bool]] = field(default_factory=dict)
    skips: dict[str, int] = field(default_factory=dict)
    views: list[dict[str, Any]] = field(default_factory=list)


class Starter:
    def __init__(self, system: System, plan: SagaPlan, requests: Requests, number: int) -> None:
        self._system, self._clock, self._plan, self._requests = system, system.clock, plan, requests
        self._random, self.client = system.random(f"sender {number}"), system.client(f"sender {number}")
        self._uids = (f"{number}-{serial}" for serial in count())
        self._left = max(1, system.scenario.inputs // system.scenario.clients)
        self._pending: list[Future] = []

    async def run(self) -> None:
        """Returns when every request is resolved."""
        random, pause_ms = self._random, 6 * self._system.scenario.storm_ms / self._left
        while self._left > 0:
            verb = random.choice(self._plan.verbs)
            if verb == pb.VERB_WAIT_RUN and (earlier := self._earlier()):
                self._submit(Request(verb, [(earlier[0], None)], self._clock.step))
            self._start(pb.VERB_START_RUN if verb == pb.VERB_WAIT_RUN else verb)
            if random.random() < 0.3:
                self.client.flush()
                await self._clock.sleep(pause_ms * random.random())
        self.client.flush()
        for resolved in self._pending:
            await resolved

    def _earlier(self) -> tuple[str, Any] | None:
        recent = [pair for each in self._requests.submits[-10:] for pair in each.inputs if all(pair)]
        return self._random.choice(recent) if recent else None

    def _input(self) -> tuple[str, Any]:
        random, plan, uid = self._random, self._plan, next(self._uids)
        self._left -= 1
        if plan.is_fixed:
            return f"id-{uid}", {"uid": uid, "key": "k0", "also": ["k1"]}
        value = values.make(random, self._system.scenario, uid)
        # An id that has passed its retention starts another run.
        if plan.retention_seconds is None and random.random() < 0.15 and (earlier := self._earlier()):
            return earlier[0], value if random.random() < 0.3 else earlier[1]
        if random.random() < 0.2:
            return "", value
        if random.random() < plan.cancels:
            self._pending.append(self._clock.spawn(self._cancel(f"id-{uid}")))
        if random.random() < 0.1:
            self._pending.append(self._clock.spawn(self._look(f"id-{uid}")))
        return f"id-{uid}", value

    def _start(self, verb: pb.Verb.ValueType) -> None:
        random, is_many = self._random, verb == pb.VERB_SEND_MANY
        request = Request(
            verb, [self._input() for _ in range(random.randint(1, 6) if is_many else 1)], self._clock.step
        )
        if verb == pb.VERB_CALL:
            request.output = random.choice([*self._system.scenario.outputs, ""])
        if not is_many and random.random() < self._plan.deadlines:
            request.deadline_seconds = random.choice((0.001, 0.02, 0.1, 1, 3600))
        self._submit(request)

    def _submit(self, request: Request) -> None:
        waiter, ids = Future(), [id for id, _ in request.inputs]
        bodies = [msgspec.json.encode(value) if value else b"" for _, value in request.inputs]
        if request.verb == pb.VERB_SEND_MANY:
            self.client.outbox.add_many(RELAY, bodies, ids, None, waiter)
        else:
            route: Route = request.verb, RELAY, request.output, None, ("deadline_seconds", request.deadline_seconds)
            self.client.outbox.add(route, bodies[0], ids[0], waiter)
        self._requests.submits.append(request)
        self._pending.append(self._clock.spawn(self._record(request, waiter)))

    async def _record(self, request: Request, waiter: Future) -> None:
        try:
            request.answer = await waiter
        except TasukiError as error:
            request.error = error.code

    async def _ask_later(self, request: pb.CancelRunRequest | pb.GetRunRequest, patience_ms: float | None) -> Any:
        await self._clock.sleep(self._random.choice((20, 100, 600)) * self._random.random())
        try:
            return await self.client.ask(request, patience_ms)
        except TasukiError as error:
            require(error.code == "run.not_found", "a run can be read and cancelled", error)
            return None

    async def _cancel(self, id: str) -> None:
        answers = self._requests.cancels.setdefault(id, [])
        if response := await self._ask_later(pb.CancelRunRequest(relay=RELAY, id=id), None):
            answers.append(response.cancelled)

    async def _look(self, id: str) -> None:
        request = pb.GetRunRequest(relay=RELAY, id=id, wait=self._random.random() < 0.6)
        response = await self._ask_later(request, self._random.choice((None, 30)))
        if response and response.json:
            view = msgspec.json.decode(response.json)
            require(not request.wait or view["status"] not in ("running", "unwinding"), "a wait waits", view)
            self._requests.views.append(view)
