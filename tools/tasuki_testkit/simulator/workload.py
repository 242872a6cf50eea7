"""Senders: each makes sends, batches and calls, some with ids that repeat or conflict, and some from a source."""

from itertools import count

import msgspec

from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.clock import Future
from tasuki_testkit.simulator.history import Operation
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.tasklets import make_item


class Sender:
    def __init__(self, system: System, number: int) -> None:
        self._system, self._history, self._number = system, system.history, number
        self._random = system.random(f"sender {number}")
        self.client = system.client(f"sender {number}")
        self._relay = system.scenario.relay
        self._serials = count()
        self._left = system.scenario.inputs // system.scenario.clients
        self._pending: list[Future] = []
        # All that its source has sent.
        self.source: list[bytes] = []

    async def run(self) -> None:
        """Returns when every operation is resolved."""
        random, clock = self._random, self._system.clock
        pause_ms = 10 * self._system.scenario.storm_ms / self._left
        moves = self._send, self._call, self._send_many, self._send_from_source, self._reuse_id, self._misaddress
        weights = [weight * random.random() for weight in (10, 10, 3, 2, 5, 0.5)]
        while self._left > 0:
            for move in random.choices(moves, weights, k=random.randint(1, 6)):
                move()
            self.client.flush()
            if random.random() < 0.1:
                await self._pending[-1]
            await clock.sleep(pause_ms * random.random())
        for resolved in self._pending:
            await resolved

    def _body(self) -> bytes:
        self._left -= 1
        uid = f"{self._number}-{next(self._serials)}"
        return msgspec.json.encode(make_item(self._random, self._system.scenario, uid))

    def _id(self) -> str:
        return f"id-{self._number}-{next(self._serials)}" if self._random.random() < 0.4 else ""

    def _output(self) -> str:
        return self._random.choice([*self._system.scenario.outputs, ""])

    def _send(self) -> None:
        self._submit(self._body(), self._id(), None)

    def _call(self) -> None:
        self._submit(self._body(), self._id(), self._output())

    def _misaddress(self) -> None:
        self._submit(self._body(), self._id(), "nowhere", doomed="output.not_found")

    def _reuse_id(self) -> None:
        """It may race the first use, which any sender may have made."""
        random = self._random
        earlier = [each for each in self._history.operations[-12:] if each.ids[0] and len(each.ids) == 1]
        if not earlier or (first := random.choice(earlier)).doomed:
            self._send()
            return
        body = self._body() if random.random() < 0.2 else first.bodies[0]
        output = random.choice((None, self._output())) if random.random() < 0.2 else first.output
        self._submit(body, first.ids[0], output)

    def _send_many(self) -> None:
        random = self._random
        inputs = [(self._body(), self._id()) for _ in range(random.randint(2, 14))]
        accepted = [
            pair
            for each in self._history.operations[-12:]
            if each.resolved_step and each.output is None and not each.error
            for pair in zip(each.bodies, each.ids, strict=True)
        ]
        doomed = ""
        if repeatable := [pair for pair in inputs + accepted if pair[1]]:
            body, id = random.choice(repeatable)
            if random.random() < 0.2:
                body, doomed = self._body(), "input.id_conflict"
            inputs.append((body, id))
        bodies, ids = [body for body, _ in inputs], [id for _, id in inputs]
        self.client.outbox.add_many(self._relay, bodies, ids, None, self._track(bodies, ids, None, doomed))

    def _send_from_source(self) -> None:
        random, source, doomed = self._random, self.source, ""
        if source and random.random() < 0.1:
            bodies, position, doomed = [self._body()], len(source) + 2, "source.gap"
        else:
            start = random.randint(max(0, len(source) - 4), len(source))
            source += [self._body() for _ in range(random.randint(start == len(source), 8))]
            bodies, position = source[start:], len(source)
        mark = pb.Source(name=self.client.name, position=position)
        self.client.outbox.add_many(
            self._relay, bodies, [], mark, self._track(bodies, [""] * len(bodies), None, doomed)
        )

    def _submit(self, body: bytes, id: str, output: str | None, doomed: str = "") -> None:
        route = pb.VERB_SEND if output is None else pb.VERB_CALL, self._relay, output or "", None
        self.client.outbox.add(route, body, id, self._track([body], [id], output, doomed))

    def _track(self, bodies: list[bytes], ids: list[str], output: str | None, doomed: str) -> Future:
        operation, waiter = Operation(self.client.name, bodies, ids, output, doomed), Future()
        self._history.operations.append(operation)
        self._pending.append(self._system.clock.spawn(self._record(operation, waiter)))
        return waiter

    async def _record(self, operation: Operation, waiter: Future) -> None:
        try:
            operation.answer = await waiter
        except TasukiError as error:
            operation.error = error.code
        operation.resolved_step, operation.resolved_ms = self._system.clock.step, self._system.clock.epoch_ms
