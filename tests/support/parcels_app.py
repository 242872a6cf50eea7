"""Two nodes, a timer, a task and its child. The timer's firing waits for the file `PARCELS_GATE`, if that is set."""

import logging
import os
import time
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from opentelemetry import metrics, trace

from tasuki import App, Ctx, Next, Relay, RunningTask, Task, Tasklet, TimerFiring, phase

tracer = trace.get_tracer("parcels")
weighed = metrics.get_meter("parcels").create_counter("parcels.weighed")
log = logging.getLogger("parcels")


@dataclass
class Begin:
    pass


@dataclass
class End:
    pass


class Label(Task[str, Begin, str], name="label"):
    def initial(self, input):
        return Begin()

    @phase
    def begin(self, task: RunningTask[str, Begin]):
        with tracer.start_as_current_span("print"):
            return Next.complete(task.input)


class Ship(Task[str, Begin | End, str], name="ship"):
    def initial(self, input):
        return Begin()

    @phase
    async def begin(self, task: RunningTask[str, Begin]):
        return lambda tx: Next.wait(End(), [tx.spawn(Label, task.input)])

    @phase
    async def end(self, task: RunningTask[str, End]):
        return Next.complete(task.results[0].result)


class Weigh(Tasklet, name="weigh", key_by="id"):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        with tracer.start_as_current_span("scale"):
            log.warning("weighing %s\x1b", ctx.key, extra={"grams": 5, "ratio": float("nan")})
        log.debug("weighed")
        weighed.add(1)
        ctx.emit(input)


class Hold(Tasklet, name="hold", key_by="id"):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        ctx.set_timer("ship", after=timedelta(milliseconds=1))

    def on_timer(self, firing: TimerFiring, state: None, ctx: Ctx) -> None:
        while not Path(os.environ.get("PARCELS_GATE", ".")).exists():
            if ctx.cancelled:
                return
            time.sleep(0.01)
        ctx.start_task(Ship, ctx.key, id=ctx.key)


app = App(Relay.flow("parcels", Weigh(), Hold()), Ship(), Label())
