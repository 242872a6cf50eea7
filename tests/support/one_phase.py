"""A kind of task whose phase is a given function."""

from dataclasses import dataclass
from typing import Any

from tasuki import Next, RunningTask, Task, phase


@dataclass
class Step:
    n: int = 0


def errand(act, name="errand", **options):
    """`act` takes the running task, and returns what a phase would."""

    class Errand(Task[Any, Step, Any], name=name):
        def initial(self, input):
            if input == "unfit":
                raise ValueError("no first step")
            return Step()

        @phase(**options)
        async def step(self, task: RunningTask[Any, Step]):
            return act(task)

        async def abort(self, task):
            return Next.aborted()

    return Errand()
