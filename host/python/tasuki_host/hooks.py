"""Runs the `setup` and `teardown` of an app's tasklets and tasks."""

import asyncio
import inspect
import logging
from contextlib import AsyncExitStack

from tasuki.tasks.kinds import PHASE
from tasuki_host import errors
from tasuki_proto.errors import TasukiError

log = logging.getLogger("tasuki.host")

# A tasklet or a task, and what messages call it.
Hooked = tuple[object, str]


async def set_up(stack: AsyncExitStack, hooked: list[Hooked], stopping: asyncio.Event, grace_seconds: float) -> None:
    """Leaves their teardowns on the stack. Once `stopping`, none begins, and one that has begun gets the grace."""

    async def limit_once_stopping(limit: asyncio.Timeout) -> None:
        await stopping.wait()
        limit.reschedule(asyncio.get_running_loop().time() + grace_seconds)

    try:
        async with asyncio.timeout(None) as limit:
            limiting = asyncio.create_task(limit_once_stopping(limit))
            for target, owner in hooked:
                if stopping.is_set():
                    break
                await _call(target, owner, "setup")
                stack.push_async_callback(_call, target, owner, "teardown")
    except TimeoutError:
        log.warning("setup of %s has not ended; stopping without it", owner)
    finally:
        limiting.cancel()


async def _call(target: object, owner: str, name: str) -> None:
    hook = getattr(target, name, None)
    try:
        # A task may well have a phase of that name.
        if hook and not hasattr(hook, PHASE) and inspect.isawaitable(result := hook()):
            await result
    except Exception as error:
        raise TasukiError(f"host.{name}_failed", f"{name} of {owner} raised:\n{errors.describe(error)}") from None
