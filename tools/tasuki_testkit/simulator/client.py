"""A client on virtual time: a real `Outbox` on a stream that reconnects, and requests that are sent until answered."""

from functools import partial
from random import Random
from typing import Any, Protocol

from google.protobuf.message import Message

from tasuki.client.outbox import Outbox
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.clock import Clock, Future
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.network import End


class Reachable(Protocol):
    def connect(self, name: str, /) -> End: ...


class Client:
    def __init__(self, name: str, clock: Clock, random: Random, controller: Reachable) -> None:
        self.name, self._clock, self._random, self._controller = name, clock, random, controller
        self.outbox = Outbox(random.randbytes(16))
        self._end: End | None = None
        self._connecting = False

    def flush(self) -> None:
        """Send what has been added to the outbox."""
        if self._end:
            while request := self.outbox.take():
                self._end.send(request)
        elif self.outbox and not self._connecting:
            self._connecting = True
            self._clock.after(self._random.uniform(0, 40), self._open)

    def _open(self) -> None:
        self._connecting = False
        self._end = end = self._controller.connect(self.name)
        end.receiver = partial(self._receive, end)
        end.send(self.outbox.opening())

    def _receive(self, end: End, message: pb.SessionResponse | TasukiError | None) -> None:
        if isinstance(message, pb.SessionResponse):
            self.outbox.receive(message)
        else:
            # The opening of an abandoned stream can arrive after that of its successor.
            require(message is None or message.code == "session.replaced", "a session is never refused", message)
            end.close()
            self._end, self.outbox.connected = None, False
        self.flush()

    def leave(self, *, politely: bool) -> None:
        if self._end:
            if politely:
                self._end.send(pb.SessionRequest(close=True))
            self._end.close()

    async def ask(self, request: Message, patience_ms: float | None = None) -> Any:
        """The response, or None if patience runs out first. Raises what the controller answers."""
        while True:
            answer, end = Future(), self._controller.connect(f"{self.name} request")
            end.receiver = partial(_conclude, end, answer)
            end.send(request)
            if patience_ms is not None:
                self._clock.after(patience_ms, partial(_conclude, end, answer, None))
            response = await answer
            if isinstance(response, TasukiError):
                raise response
            if response is not None or patience_ms is not None:
                return response
            await self._clock.sleep(self._random.uniform(5, 80))


def _conclude(end: End, answer: Future, response: object) -> None:
    end.close()
    answer.set_result(response)
