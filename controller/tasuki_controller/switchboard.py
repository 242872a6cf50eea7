"""Numbers a core's peers, and gathers what they say for its next turn."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable

from google.protobuf.message import Message

from tasuki_controller.core.machine import Event
from tasuki_controller.core.model import Peer
from tasuki_proto.errors import TasukiError

Deliver = Callable[[Message | TasukiError], None]


class Switchboard(ABC):
    def __init__(self) -> None:
        self._peers: dict[Peer, Deliver] = {}
        self._peer_numbers = itertools.count()
        self._events: list[Event] = []

    def connect(self, deliver: Deliver) -> Peer:
        peer = next(self._peer_numbers)
        self._peers[peer] = deliver
        return peer

    def post(self, peer: Peer, message: Message) -> None:
        if peer in self._peers:
            self._events.append((peer, message))
            self._heard(peer)

    def disconnect(self, peer: Peer) -> None:
        if self._peers.pop(peer, None):
            self._events.append((peer, None))
            self._heard(peer)

    def _take_events(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    @abstractmethod
    def _heard(self, peer: Peer) -> None:
        """There is an event from this peer, so a turn must follow."""
