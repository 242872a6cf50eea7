"""Lets a hook be `def` where `run` is `async def`, and the other way round. `run` decides where the Cells are run."""

import asyncio
import inspect
import threading
from contextlib import suppress
from contextvars import copy_context
from typing import Any

from tasuki.context import Ctx
from tasuki.definition import Handler

_POLL_SECONDS = 0.1


class _Outcome:
    """Carries what a hook raised as it is. A future would replace some errors, and stop its loop for others."""

    value: Any = None
    error: BaseException | None = None

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.value


def from_loop(hook: Handler) -> Handler:
    if inspect.iscoroutinefunction(hook):
        return hook

    async def on_a_thread(*arguments: Any) -> Any:
        loop, outcome, ended = asyncio.get_running_loop(), _Outcome(), asyncio.Event()

        def work() -> None:
            try:
                outcome.value = hook(*arguments)
            except BaseException as error:
                outcome.error = error
            # A hook that hung may outlast the loop.
            with suppress(RuntimeError):
                loop.call_soon_threadsafe(ended.set)

        # A pool's threads would be used up by hooks that hang, and would keep the process from exiting.
        threading.Thread(target=copy_context().run, args=[work], name="tasuki-hook", daemon=True).start()
        await ended.wait()
        return outcome.result()

    return on_a_thread


def from_thread(loop: asyncio.AbstractEventLoop, hook: Handler) -> Handler:
    if not inspect.iscoroutinefunction(hook):
        return hook

    def on_the_loop(item: Any, state: Any, ctx: Ctx) -> Any:
        outcome, ended = _Outcome(), threading.Event()

        async def work() -> None:
            try:
                outcome.value = await hook(item, state, ctx)
            except BaseException as error:
                outcome.error = error

        running = asyncio.run_coroutine_threadsafe(work(), loop)
        running.add_done_callback(lambda _: ended.set())
        while not ended.wait(_POLL_SECONDS):
            if ctx.cancelled:
                running.cancel()
        running.result()
        return outcome.result()

    return on_the_loop
