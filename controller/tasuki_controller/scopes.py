"""Blocks of work that are ended together, from outside."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Scopes:
    def __init__(self) -> None:
        # Setting a deadline is how one is ended.
        self._open: set[asyncio.Timeout] = set()

    @asynccontextmanager
    async def enter(self, error: Callable[[], Exception]) -> AsyncIterator[None]:
        """If the block is ended, it is cancelled, and this raises the error."""
        try:
            async with asyncio.timeout(None) as scope:
                self._open.add(scope)
                try:
                    yield
                finally:
                    self._open.discard(scope)
        except TimeoutError:
            if not scope.expired():
                raise
            raise error() from None

    def end_all(self) -> None:
        while self._open:
            self._open.pop().reschedule(0)
