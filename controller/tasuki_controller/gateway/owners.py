"""Takes work to a shard's owner, here or elsewhere, and follows the shard when it moves."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any, TypeVar

from google.protobuf.message import Message

from tasuki_controller.gateway.peers import Lost, Peers
from tasuki_controller.scopes import Scopes
from tasuki_controller.shards import Alone, Owned, Shards
from tasuki_controller.shell import Shell
from tasuki_proto.errors import TasukiError

T = TypeVar("T")
# Here, or at an address.
Place = Owned | str

# How long work waits for a shard to have an owner that answers.
PATIENCE_SECONDS = 15.0
_LOOK_SECONDS = 0.25
_FIRST_DELAY_SECONDS = 0.01
# An owner that had the work for this long was serving, so the wait for the next starts afresh.
_SERVED_SECONDS = 1.0


class Owners:
    def __init__(self, shards: Shards, peers: Peers) -> None:
        self.shards, self.peers = shards, peers
        self.count, self.is_alone = shards.count, isinstance(shards, Alone)
        self._addresses = [""] * shards.count
        # The work that is at each shard's owner.
        self._visits = defaultdict[tuple[int, Place], Scopes](Scopes)

    async def watch(self) -> None:
        """Ends the work at an owner that has been replaced, which a frozen one would not do."""
        while True:
            # All work at the others was ended on the last round.
            await self.peers.keep_only(self._addresses)
            described = self.shards.describe()
            self._addresses = ["" if shard.owner == described.address else shard.owner for shard in described.shards]
            for index, place in list(self._visits):
                if place != self._place(index):
                    self._visits.pop((index, place)).end_all()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LOOK_SECONDS):
                    await self.shards.next_change()

    def _place(self, index: int) -> Place:
        return self.shards.owned.get(index) or self._addresses[index]

    def here(self, index: int) -> Owned:
        if not (owned := self.shards.owned.get(index)):
            raise Lost(f"it does not own shard {index}", in_doubt=False)
        return owned

    def visiting(self, index: int, place: Place) -> AbstractAsyncContextManager[None]:
        """Cancels the block, and raises `Lost`, when the shard is no longer at `place`."""
        return self._visits[index, place].enter(lambda: Lost(f"shard {index} has lost its owner", in_doubt=True))

    async def persist(
        self, index: int, attempt: Callable[[Place], Awaitable[T]], *, once: bool = False, patience: float | None = None
    ) -> T:
        """Try at each owner in turn. With `once`, not after an attempt that may have reached the shard."""
        patience = PATIENCE_SECONDS if patience is None else patience
        since, delay = time.monotonic(), _FIRST_DELAY_SECONDS
        while True:
            began = time.monotonic()
            try:
                if not (place := self._place(index)):
                    raise Lost("it has no owner", in_doubt=False)
                async with self.visiting(index, place):
                    return await attempt(place)
            except Lost as loss:
                if loss.in_doubt and once:
                    raise unavailable(index, loss, "The request may have been carried out, so look first.") from None
                if loss.in_doubt and time.monotonic() > began + _SERVED_SECONDS:
                    since, delay = time.monotonic(), _FIRST_DELAY_SECONDS
                if time.monotonic() >= since + patience:
                    raise unavailable(index, loss, "An input on its way may have been accepted.") from None
            await asyncio.sleep(delay)
            delay = min(2 * delay, _LOOK_SECONDS)

    async def ask(self, index: int, request: Message, *, once: bool = False, patience: float | None = None) -> Any:
        """The answer of one shard. Raises `TasukiError`."""
        if self.is_alone:
            return await ask_core(self.shards.owned[0].shell, request)
        return await self.persist(index, partial(self._ask_at, index, request), once=once, patience=patience)

    async def _ask_at(self, index: int, request: Message, place: Place) -> Any:
        if isinstance(place, Owned):
            return await ask_core(place.shell, request)
        with self.peers.call(place, index, type(request), request) as call:
            return await call

    async def ask_here(self, index: int, request: Message) -> Any:
        """Raises `Lost` instead of following the shard."""
        async with self.visiting(index, owned := self.here(index)):
            return await ask_core(owned.shell, request)


def unavailable(index: int, reason: object, caution: str = "") -> TasukiError:
    message = f"shard {index} is not being served: {reason}. See `tasuki cluster status`, and try again. {caution}"
    return TasukiError("controller.unavailable", message.rstrip())


async def ask_core(shell: Shell, request: Message) -> Any:
    answered: asyncio.Future[Message | TasukiError] = asyncio.get_running_loop().create_future()
    peer = shell.connect(lambda answer: None if answered.done() else answered.set_result(answer))
    try:
        shell.post(peer, request)
        answer = await answered
    finally:
        shell.disconnect(peer)
    if isinstance(answer, TasukiError):
        raise answer
    return answer
