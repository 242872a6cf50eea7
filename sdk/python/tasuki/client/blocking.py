"""Runs the clients' coroutines for callers that have no event loop, on one background thread per process."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from functools import cache
from typing import TypeVar

from tasuki_proto import runtime, transport

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _background_loop() -> asyncio.AbstractEventLoop:
    loop = runtime.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tasuki-client", daemon=True).start()
    return loop


def wait(work: Callable[[], Awaitable[T]]) -> T:
    async def run() -> T:
        return await work()

    transport.refuse_after_fork()
    with _starting:
        running = asyncio.run_coroutine_threadsafe(run(), _background_loop())
    try:
        return running.result()
    finally:
        running.cancel()


def items(pages: AsyncGenerator[list[T]]) -> Iterator[T]:
    while (page := wait(lambda: anext(pages, None))) is not None:
        yield from page
