"""How long a client goes on trying to get one request or stream through, and what it says when it gives up."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.owners import Link, Owners

# A request that was held for this long had been taken up, and was waiting for something to happen.
_TAKEN_UP_SECONDS = 30


@dataclass(slots=True)
class Patience:
    """Shared by all that one client does."""

    seconds: float
    once_reached_seconds: float


class Attempts:
    def __init__(self, owners: Owners, patience: Patience, shard: int | None = None) -> None:
        """With a `shard`, only its owner will do."""
        self._owners, self._patience, self._shard = owners, patience, shard
        self._delays: Iterator[float] | None = None
        self._failing_since: float | None = None
        self._began_at = 0.0
        self._cause = ""

    async def next_link(self, preferred: Link | None = None) -> Link:
        seconds, now = self._patience.seconds, time.monotonic()
        left = seconds if self._failing_since is None else self._failing_since + seconds - now
        if left < 0:
            raise self._gave_up(seconds)
        if not (link := preferred or self._owners.ready(self._shard)):
            try:
                async with asyncio.timeout(left):
                    link = await self._owners.reach(self._shard)
            except TimeoutError:
                raise self._gave_up(seconds) from None
        self._patience.seconds, self._began_at = self._patience.once_reached_seconds, time.monotonic()
        return link

    async def failed(self, link: Link, error: BaseException | None, *, had_worked: bool = False) -> None:
        """Raises if the error is final, and otherwise returns when it is time for the next attempt."""
        if isinstance(error, grpc.aio.AioRpcError):
            _raise_if_final(link, error)
        now, is_connected = time.monotonic(), link.channel.get_state() == grpc.ChannelConnectivity.READY
        # A controller that is up can refuse for ever, as when PostgreSQL is down. Those attempts share one limit.
        if had_worked or not is_connected or now - self._began_at > _TAKEN_UP_SECONDS:
            self._failing_since, self._cause = None, ""
        else:
            self._failing_since = self._failing_since or now
            if isinstance(error, grpc.aio.AioRpcError):
                self._cause = f"The last word from {link.target.address} was {error.details()!r}."
        if had_worked or self._delays is None:
            self._delays = self._owners.delays()
        self._owners.lost(link, self._shard)
        await asyncio.sleep(next(self._delays))

    def _gave_up(self, seconds: float) -> TasukiError:
        causes = " ".join(filter(None, (self._cause, *self._owners.faults())))
        advice = "Start one with `tasuki controller`, or set TASUKI_CONTROLLER to its --listen address, not its --http."
        return TasukiError(
            "controller.unavailable",
            f"no controller answered at {self._owners.place(self._shard)} in {seconds:g} s. "
            f"{causes or advice} An input on its way may have been accepted.",
        )


def _raise_if_final(link: Link, error: grpc.aio.AioRpcError) -> None:
    # A controller waits less long for a shard than its clients may want to.
    if (refusal := transport.rpc_error(error)) and refusal.code != "controller.unavailable":
        raise refusal from None
    if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
        raise TasukiError("limit.exceeded", f"the request is too large ({error.details()}). Split it.") from None
    if error.code() not in transport.BROKEN:
        message = f"{link.target.address} answered {error.code().name}: {error.details()}. Is it a Tasuki controller?"
        raise TasukiError("controller.unavailable", message) from None
