"""How Tasuki's own processes and threads set up the interpreter."""

import asyncio
import gc
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def new_event_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def run(main: Coroutine[Any, Any, T]) -> T:
    """Run a whole process."""
    # Batches allocate many short-lived objects beside many long-lived Cells, which the default would scan again
    # and again. What has been imported by now is never garbage.
    gc.freeze()
    gc.set_threshold(100_000, 10, 5)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        return runner.run(main)
