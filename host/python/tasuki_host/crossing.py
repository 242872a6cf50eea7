"""Lets a hook be `def` where `run` is `async def`, and the other way round. `run` decides where the Cells are run."""

import asyncio
import inspect
import threading
from concurrent.futures import Future
from typing import Any

from tasuki.context import Ctx
from tasuki.definition import Handler

_POLL_SECONDS = 0.1


def from_loop(hook: Handler) -> Handler:
    if inspect.iscoroutinefunction(hook):
        return hook

    async def on_a_thread(*arguments: Any) -> Any:
        outcome = Future[Any]()

        def work() -> None:
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(hook(*arguments))
                except BaseException as error:
                    outcome.set_exception(error)

        # A pool's threads would be used up by hooks that hang, and would keep the process from exiting.
        threading.Thread(target=work, name="tasuki-hook", daemon=True).start()
        return await asyncio.wrap_future(outcome)

    return on_a_thread


def from_thread(loop: asyncio.AbstractEventLoop, hook: Handler) -> Handler:
    if not inspect.iscoroutinefunction(hook):
        return hook

    def on_the_loop(item: Any, state: Any, ctx: Ctx) -> Any:
        running, ended = asyncio.run_coroutine_threadsafe(hook(item, state, ctx), loop), threading.Event()
        running.add_done_callback(lambda _: ended.set())
        while not ended.wait(_POLL_SECONDS):
            if ctx.cancelled:
                running.cancel()
        return running.result()

    return on_the_loop
