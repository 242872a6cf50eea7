"""Stages of a saga that do what their input says, and note each call."""

import asyncio
from collections import defaultdict

from support.embedded import eventually
from support.forms import ClassForm
from tasuki import App, NonRetryable, Relay, Retry

QUICK = Retry(attempts=2, initial_seconds=0.001)


def stage(name, run, **members):
    return ClassForm().tasklet(run, name, **{"retry": QUICK, "compensate_retry": QUICK} | members)


def saga(*tasklets, **options):
    """A chain, as the relay "r"."""
    return App(Relay.steps("r", *tasklets, **options))


def steps_of(outcome):
    """The history, spelt like `Script.calls`."""
    return [_label(step.action, step.node, step.key) for step in outcome.history]


def _label(action, node, key):
    return ("" if action == "run" else f"{action} ") + node + (f":{key}" if key else "")


class Script:
    """A call is spelt "a", "a:key" or "compensate a:key". An input lists calls under "wait", "refuse" and "fail"."""

    def __init__(self):
        self.calls = []
        self.keys = defaultdict(list)
        self.mended = False
        self._gates = defaultdict(asyncio.Event)

    def stage(self, name, emits=lambda input: [input], hooks=("compensate",), **members):
        async def run(_, input, state, ctx):
            await self._obey("run", name, input, ctx)
            for value in emits(input):
                ctx.emit(value)

        async def compensate(_, outputs, state, ctx):
            await self._obey("compensate", name, ctx.inputs[0], ctx)

        async def reconcile(_, input, state, ctx):
            await self._obey("reconcile", name, input, ctx)

        known = {"compensate": compensate, "reconcile": reconcile}
        return stage(name, run, **{hook: known[hook] for hook in hooks} | members)

    def chain(self, names, **options):
        return saga(*map(self.stage, names), **options)

    async def _obey(self, action, name, input, ctx):
        call = _label(action, name, ctx.key)
        self.calls.append(call)
        self.keys[call].append(ctx.idempotency_key)
        if call in input.get("wait", ()):
            await self._gates[call].wait()
        if call in input.get("refuse", ()) and not self.mended:
            raise NonRetryable(f"{call} is refused")
        if call in input.get("fail", ()) and not self.mended:
            raise OSError(f"{call} is down")

    def open(self, call):
        self._gates[call].set()

    async def reached(self, call, times=1):
        async def probe():
            return self.calls.count(call) >= times

        await eventually(probe)


async def run_when(client, id, condition, relay="r"):
    async def probe():
        run = await client.get_run(relay, id)
        return condition(run) and run

    return await eventually(probe)
