"""Notices, from another thread, that the host's event loop is blocked, and names the handler that blocks it."""

import asyncio
import logging
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

BEAT_SECONDS = 0.25
WARN_SECONDS = 1.0

log = logging.getLogger("tasuki.host")


# A handler, its owner and its timeout in seconds.
Watched = tuple[object, str, float]


@contextmanager
def watching(
    watched: Iterable[Watched],
    is_stuck: Callable[[float, float], bool],
    on_stuck: Callable[[], None],
    *,
    warns: bool = True,
) -> Iterator[None]:
    """The callbacks run on the watching thread; `is_stuck` gets the timeout and the seconds."""
    handlers = {getattr(handler, "__code__", None): (owner, timeout) for handler, owner, timeout in watched}
    loop_thread, stopping, beat = threading.get_ident(), threading.Event(), time.monotonic()

    def watch() -> None:
        warned_at = None
        while not stopping.wait(BEAT_SECONDS):
            blocked = time.monotonic() - (seen := beat)
            culprit = _culprit(loop_thread, handlers) if blocked > WARN_SECONDS else None
            if culprit is None:
                continue
            timeout_seconds, description = culprit
            if warns and warned_at != seen:
                warned_at = seen
                log.warning(
                    "%s has blocked the event loop for %.1f s, which stalls every Cell on this host. "
                    "Await the slow call, or make the handler a plain `def`.",
                    description,
                    blocked,
                )
            if is_stuck(timeout_seconds, blocked):
                on_stuck()
                return

    async def keep_beating() -> None:
        nonlocal beat
        while True:
            beat = time.monotonic()
            await asyncio.sleep(BEAT_SECONDS)

    threading.Thread(target=watch, name="tasuki-watchdog", daemon=True).start()
    beating = asyncio.create_task(keep_beating())
    try:
        yield
    finally:
        beating.cancel()
        stopping.set()


def _culprit(thread: int, handlers: dict[Any, tuple[str, float]]) -> tuple[float, str] | None:
    frame = sys._current_frames().get(thread)
    for caller, line in traceback.walk_stack(frame) if frame else ():
        if found := handlers.get(caller.f_code):
            place = f"{caller.f_code.co_filename}:{line}"
            return found[1], f"the handler {caller.f_code.co_qualname} of {found[0]} ({place})"
    return None
