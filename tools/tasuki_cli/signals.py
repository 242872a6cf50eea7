"""Stopping on SIGTERM and Ctrl-C."""

import asyncio
import signal
from collections.abc import Callable

STOP_SIGNALS = signal.SIGTERM, signal.SIGINT


def on_stop(
    loop: asyncio.AbstractEventLoop, stop: Callable[[], None], at_once: Callable[[], None] = lambda: None
) -> None:
    """The first signal calls `at_once`, then `stop` on the loop. A second Ctrl-C ends the process at once."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        at_once()
        if not loop.is_closed():
            loop.call_soon_threadsafe(stop)

    for number in STOP_SIGNALS:
        signal.signal(number, handle)
