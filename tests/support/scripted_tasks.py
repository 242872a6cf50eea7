"""Small kinds of task, and ways to watch tasks from a client."""

import asyncio
import inspect
from dataclasses import dataclass
from typing import Any

from support.embedded import eventually
from tasuki import Next, RunningTask, Task, phase


@dataclass
class At:
    step: int = 0
    data: Any = None


async def _call(function, task):
    returned = function(task)
    return await returned if inspect.isawaitable(returned) else returned


def scripted(*steps, name="job", on_abort=None, retry=None, abort_retry=None, timeout_seconds=None, **options):
    """A task whose handler for `At(n)` is `steps[n]`."""

    class Scripted(Task[Any, At], name=name, **options):
        def initial(self, input):
            return At()

        @phase(retry=retry, timeout_seconds=timeout_seconds)
        async def step(self, task: RunningTask[Any, At]):
            return await _call(steps[task.checkpoint.step], task)

        if on_abort:

            @phase(retry=abort_retry)
            async def abort(self, task):
                return await _call(on_abort, task)

    return Scripted()


def noting(kind, next):
    """A handler that commits `next`, with an entry of this kind that holds the task's id."""
    return lambda task: lambda tx: tx.append(kind, task.id) or next


def gate(**options):
    """Parks until the signal "go". It then fails if the payload is "fail", and otherwise completes with it."""
    return scripted(
        lambda task: Next.receive(At(1), "go"),
        lambda task: Next.fail("told to") if task.signal.payload == "fail" else Next.complete(task.signal.payload),
        **{"name": "gate", "on_abort": noting("aborted", Next.aborted())} | options,
    )


def echo(**options):
    return scripted(lambda task: Next.complete(task.input), **{"name": "echo"} | options)


def report(task):
    """A handler that completes with what it waited for."""
    return Next.complete([[outcome.id, outcome.status, outcome.result] for outcome in task.results])


class Latch:
    """Holds handlers until it is opened, and lets a test wait for each to come."""

    def __init__(self):
        self._arrivals, self._open = asyncio.Queue(), asyncio.Event()

    async def hold(self, task):
        self._arrivals.put_nowait(task)
        await self._open.wait()

    async def reached(self):
        return await asyncio.wait_for(self._arrivals.get(), 20)

    def open(self):
        self._open.set()


async def state_when(client, id, condition):
    async def probe():
        state = await client.get(id)
        return state and condition(state) and state

    return await eventually(probe)


async def has_status(client, id, status):
    return await state_when(client, id, lambda state: state.status == status)


async def parked(client, *ids):
    return [await has_status(client, id, "waiting") for id in ids]


async def entries_of(client, conversation):
    return [(entry.kind, entry.data) async for entry in client.entries(conversation)]


async def count_is(client, kind, status, count):
    async def probe():
        return (await client.admin.kinds())[kind].tasks[status] == count

    await eventually(probe)


def ending(outcome):
    return outcome.status, outcome.error and outcome.error.code
