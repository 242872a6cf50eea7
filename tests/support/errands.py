"""Tasks that do what their input says, and probes for how they and other work are doing."""

import asyncio
from dataclasses import dataclass
from datetime import timedelta

from support.embedded import eventually
from tasuki import Next, Retry, RunningTask, Task, phase


@dataclass
class Begin: ...


@dataclass
class End: ...


class Errand(Task[dict, Begin | End, object], name="errand"):
    def initial(self, input: dict) -> Begin:
        return Begin()

    @phase(retry=Retry(attempts=5, initial_seconds=3600, max_seconds=3600))
    async def begin(self, task: RunningTask[dict, Begin]):
        match task.input:
            case {"signal": name}:
                return Next.receive(End(), [name])
            case {"sleep": seconds}:
                return Next.sleep(End(), after=timedelta(seconds=seconds))
            case {"children": inputs}:
                return lambda tx: Next.wait(End(), [tx.spawn("errand", input) for input in inputs])
            case {"chain": length}:
                next = {"chain": length - 1} if length > 1 else {"signal": "go"}
                return lambda tx: Next.wait(End(), [tx.spawn("errand", next)])
            case {"call": relay, "value": value}:
                return lambda tx: Next.wait(End(), [tx.call(relay, value)])
            case {"hang": _}:
                await asyncio.Future()
            case {"raise": message}:
                raise OSError(message)
            case {"fail": message}:
                return Next.fail(message)
        return Next.complete(task.input.get("result"))

    @phase
    async def end(self, task: RunningTask[dict, End]):
        return Next.complete(task.signal.payload if task.signal else [each.result for each in task.results])


def errand(**options):
    """The same with other options."""
    return type("Variant", (Errand,), {}, **{"name": "errand"} | options)()


async def tasks_reach(client, kind="errand", **counts):
    async def probe():
        tasks = (await client.admin.kinds())[kind].tasks
        return all(tasks[status] == count for status, count in counts.items())

    await eventually(probe)


async def cause_of(client, target, cause):
    """Waits until `why` gives this cause, and returns that finding."""

    async def probe():
        return next((finding for finding in await client.admin.why(target) if finding.cause == cause), None)

    return await eventually(probe)
