"""Wall timers that are set, and then left, cancelled or replaced. See `alarms_app`."""

import asyncio

from chaos import rules
from chaos.history import wall_ms
from support import alarms_app

NAME, STEPS_PER_SECOND, PARTS = "alarms", 5, alarms_app.app.relays
LONGEST_MS = 2000


async def step(actor, chance):
    key, name, at = f"k{chance.randrange(8)}", str(actor.serial()), wall_ms() + chance.randrange(LONGEST_MS)
    await actor.do("set", send, key=key, set=[name], at=at)
    await asyncio.sleep(chance.uniform(0, 0.5))
    match chance.choice(["leave", "leave", "cancel", "replace"]):
        case "cancel":
            await actor.do("cancel", send, key=key, cancel=[name])
        case "replace":
            await actor.do("set", send, key=key, set=[name], at=max(at + 1, wall_ms() + chance.randrange(LONGEST_MS)))


async def send(client, **input):
    """Gives the time by which it had been accepted."""
    await client.send(NAME, input)
    return wall_ms()


async def has_timers(client):
    return (await client.admin.describe_relay(NAME)).nodes[NAME].timers > 0


def observe(client, gateway):
    return {"firings": [record.value for record in client.read(NAME)]}


def figures(found):
    return {"wall timers fired": len(found["firings"])}


def check(ops, found):
    must, may, stopped = set(), set(), set()
    for name, each in rules.grouped((op.args.get("set", op.args.get("cancel"))[0], op) for op in ops).items():
        for op, later in zip(each, [*each[1:], None], strict=True):
            if op.verb == "set":
                may.add(timer := (name, op.args["at"]))
                if op.ok and not later:
                    must.add(timer)
                # An input that was accepted before the timer came due goes first.
                elif later and later.ok and later.result < op.args["at"]:
                    stopped.add(timer)
    yield from rules.exactly_once("timer", [(name, at) for name, at, _ in found["firings"]], must, may)
    for name, at, fired in found["firings"]:
        if fired < at:
            yield f"early: timer {name} fired {at - fired} ms before it was due"
        if (name, at) in stopped:
            yield f"wrong: timer {name} fired at {at}, though it had been cancelled or replaced in time"
