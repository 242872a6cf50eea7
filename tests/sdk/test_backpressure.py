import asyncio

from support.embedded import eventually, refused, values_of
from tasuki import Ctx, Relay, Retry, Tasklet


class Gated(Tasklet, name="gated", key_by="k", mailbox_capacity=2):
    def __init__(self):
        self.gate = asyncio.Event()

    async def run(self, input: dict, state: None, ctx: Ctx) -> None:
        if ctx.key == "slow":
            await self.gate.wait()
        ctx.emit(input["n"])


async def test_a_full_mailbox_makes_its_senders_wait_while_other_keys_go_on(flow):
    gated = Gated()
    client = await flow(gated)
    sends = [asyncio.create_task(client.send("r", {"k": "slow", "n": n})) for n in range(10)]
    await sends[0]
    assert await client.call("r", {"k": "other", "n": -1}) == [-1]
    assert not sends[-1].done()
    gated.gate.set()
    await asyncio.gather(*sends)
    assert await values_of(client, "r") == list(range(-1, 10))


async def test_a_full_mailbox_downstream_drops_nothing(flow, echo):
    gated = Gated()
    client = await flow(echo, gated)
    sending = asyncio.create_task(client.send_many("r", [{"k": "slow", "n": n} for n in range(200)]))

    async def is_full():
        return (await client.operations.describe("r")).nodes[1].backlog >= 2

    await eventually(is_full)
    gated.gate.set()
    await sending
    assert await values_of(client, "r") == list(range(200))


async def test_input_for_a_retrying_cell_is_accepted_past_its_capacity(flow):
    class Down(Tasklet, name="down", mailbox_capacity=1, retry=Retry(initial_seconds=600, max_seconds=600)):
        def run(self, input: int, state: None, ctx: Ctx) -> None:
            raise OSError

    client = await flow(Down())
    await client.send_many("r", range(50))
    assert (await client.operations.describe("r")).nodes[0].backlog == 50


async def test_the_capacity_comes_from_the_class_then_the_environment(flow, echo, monkeypatch):
    monkeypatch.setenv("TASUKI_MAILBOX_CAPACITY", "lots")
    with refused("topology.invalid_setting", "TASUKI_MAILBOX_CAPACITY", "lots"):
        Relay.flow("r", echo)
    monkeypatch.setenv("TASUKI_MAILBOX_CAPACITY", "7")
    status = await (await flow(echo, Gated())).operations.describe("r")
    assert [node.tasklet.mailbox_capacity for node in status.nodes] == [7, 2]
