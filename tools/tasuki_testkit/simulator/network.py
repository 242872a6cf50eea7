"""Connections that carry serialized messages in order, after random delays, until they are closed or cut."""

from collections import deque
from collections.abc import Callable
from random import Random
from typing import Any
from zlib import crc32

from google.protobuf.message import Message

from tasuki_proto.errors import TasukiError
from tasuki_testkit.simulator.clock import Clock

# Gets each message or error, and last of all None.
Receiver = Callable[[Any], None]


class Network:
    def __init__(self, clock: Clock, random: Random, latency_ms: float) -> None:
        self.clock, self.random, self._latency_ms = clock, random, latency_ms
        # Those that nobody has closed or cut.
        self.links: dict[Link, None] = {}
        # Of every message and when it was sent. Two runs that agree on it went the same way.
        self.digest = 0
        self.log: Callable[[str], None] | None = None

    def delay_ms(self) -> float:
        """Mostly short, and at most five times the latency."""
        return self._latency_ms * (0.1 + 4.9 * self.random.random() ** 4)


class Link:
    def __init__(self, network: Network, name: str) -> None:
        self.network, self.name = network, name
        self.caller, self.controller = End(self, name), End(self, f"controller for {name}")
        self.caller.other, self.controller.other = self.controller, self.caller
        # A fault hit it; and that fault kept the controller waiting.
        self.disturbed = self.stalled = False
        network.links[self] = None

    def cut(self, caller_notices_ms: float, controller_notices_ms: float) -> None:
        """Each end gets some prefix of what is on its way, and learns of the cut after a time of its own."""
        network = self.network
        network.links.pop(self, None)
        for end, delay_ms in (self.caller, caller_notices_ms), (self.controller, controller_notices_ms):
            for _ in range(network.random.randint(0, len(end.arriving))):
                end.arriving.pop()
            network.clock.after(delay_ms, end.hear_of_close)


class End:
    other: "End"

    def __init__(self, link: Link, name: str) -> None:
        self.link, self._name = link, name
        self.receiver: Receiver = lambda message: None
        self.open = True
        self.arriving: deque[Message | TasukiError] = deque()
        self._last_ms = 0.0

    def send(self, message: Message | TasukiError) -> None:
        network = self.link.network
        if self.link not in network.links:
            return
        if isinstance(message, Message):
            data = message.SerializeToString(deterministic=True)
            message = type(message).FromString(data)
        else:
            data = message.code.encode()
        network.digest = crc32(b"%a%b" % (network.clock.ms, data), network.digest)
        if network.log:
            network.log(f"{self._name} sends {type(message).__name__} {' '.join(str(message).split())}")
        self.other.arriving.append(message)
        self._in_order(self.other._deliver)

    def close(self) -> None:
        """Hear nothing more. The other end gets all that was sent first."""
        self.open = False
        if self.link in self.link.network.links:
            del self.link.network.links[self.link]
            self._in_order(self.other.hear_of_close)

    def _in_order(self, action: Callable[[], None]) -> None:
        network = self.link.network
        self._last_ms = max(self._last_ms, network.clock.ms + network.delay_ms())
        network.clock.at(self._last_ms, action)

    def _deliver(self) -> None:
        if self.arriving and self.open:
            self.receiver(self.arriving.popleft())

    def hear_of_close(self) -> None:
        if self.open:
            self.open = False
            self.receiver(None)
