"""Tasklets whose inputs say what to do with timers."""

import time
from datetime import timedelta

from support.embedded import collect, eventually
from support.forms import ClassForm, status_when

HOUR_MS = 3_600_000


def wall_ms():
    return time.time_ns() // 1_000_000


def obey(orders, ctx):
    """`after`, `at` and `event` map names to milliseconds. Each of those timers has `then` as its own orders."""
    then = orders.get("then")
    for name, ms in orders.get("after", {}).items():
        ctx.set_timer(name, after=timedelta(milliseconds=ms), payload=then)
    for name, ms in orders.get("at", {}).items():
        ctx.set_timer(name, at=ms, payload=then)
    for name, ms in orders.get("event", {}).items():
        ctx.set_event_timer(name, at=ms, payload=then)
    for name in orders.get("cancel", ()):
        ctx.cancel_timer(name)
    if orders.get("delete"):
        ctx.delete_cell()


def on_timer(self, firing, state, ctx):
    ctx.emit(firing.name)
    obey(firing.payload or {}, ctx)


def alarms(form=None, **members):
    """Emits the name of each timer that fires."""

    def run(self, input, state, ctx):
        obey(input, ctx)

    return (form or ClassForm()).tasklet(run, **{"on_timer": on_timer} | members)


def timeline(form=None, **members):
    """Its event time is `t`. Emits that, or "late `t`", for each input, and the name of each timer that fires."""

    def run(self, input, state, ctx):
        ctx.emit(f"late {ctx.now()}" if ctx.is_late else ctx.now())
        obey(input, ctx)

    defaults = {"on_timer": on_timer, "event_time": lambda self, input: input["t"]}
    return (form or ClassForm()).tasklet(run, **defaults | members)


async def first_values(client, count, output="out"):
    """Waits until the relay "r" has given this many values, and returns all that it has."""

    async def probe():
        records = await collect(client.read("r", output))
        return len(records) >= count and [record.value for record in records]

    return await eventually(probe)


async def values_after_timers(client, node="node"):
    await client.drain("r")
    await status_when(client, lambda status: not status.timers, node)
    await client.drain("r")
    return [record.value async for record in client.read("r")]


async def values_by_key(client, output="out"):
    await client.drain("r")
    found = {}
    async for record in client.read("r", output):
        found.setdefault(record.key, []).append(record.value)
    return found
