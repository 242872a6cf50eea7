"""Hosts and clients keep only a few messages unread, and merge what they have meanwhile."""

import asyncio
from collections import defaultdict
from types import SimpleNamespace

import pytest

from tasuki import App, Ctx, Relay, Tasklet
from tasuki_controller.conduit import Conduit
from tasuki_proto.window import UNREAD_MESSAGES


class Gated(Tasklet, name="gated", key_by="n"):
    def __init__(self):
        self.gates = defaultdict(asyncio.Event)

    async def run(self, input: dict[str, int], state: None, ctx: Ctx) -> None:
        await self.gates[input["n"]].wait()
        ctx.emit(input["n"])


@pytest.mark.parametrize("field", ["submits", "results"])
async def test_what_trickles_to_a_controller_that_has_fallen_behind_is_merged(embedded, monkeypatch, field):
    def lag(conduit, shell, context, *rest):
        async def read():
            request = await context.read()
            if getattr(request, field, None):
                messages.append(request)
                await reading.wait()
            return request

        usual(conduit, shell, SimpleNamespace(read=read, write=context.write), *rest)

    async def trickle(step):
        for n in range(50):
            step(n)
            await asyncio.sleep(0.002)

    calls, messages, reading, usual = [], [], asyncio.Event(), Conduit.__init__
    monkeypatch.setattr(Conduit, "__init__", lag)
    client = await embedded.start(App(Relay.flow("gated", gated := Gated())))
    await trickle(lambda n: calls.append(asyncio.create_task(client.call("gated", {"n": n}))))
    await trickle(lambda n: gated.gates[n].set())
    reading.set()
    assert await asyncio.gather(*calls) == [[n] for n in range(50)]
    assert len(messages) < 5 * UNREAD_MESSAGES
