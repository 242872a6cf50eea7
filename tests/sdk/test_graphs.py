import asyncio

from support.embedded import dead_letters_of, refused, values_of
from tasuki import App, Ctx, Relay, Remote, Tasklet


class Times(Tasklet, name="times"):
    def __init__(self, factor):
        self.factor = factor

    def run(self, input: int, state: None, ctx: Ctx) -> None:
        ctx.emit(input * self.factor)


class Split(Tasklet, name="split"):
    def run(self, input: list[int], state: None, ctx: Ctx) -> None:
        for n in input:
            ctx.emit(n, port="big" if n > 9 else "out")


async def test_a_chain_keeps_the_order_of_values(flow):
    client = await flow(Split(), Times(2))
    assert await client.call("r", [3, 1, 2]) == [6, 2, 4]
    assert await client.call("r", []) == []


async def test_ports_fan_out_and_fan_in(embedded):
    relay = Relay.flow("r")
    split = relay.add(Split())
    big = relay.add(Times(-1), after=split.port("big"))
    relay.output("all", relay.add(Times(2), after=[split, big], name="double"))
    relay.output("big", split.port("big"))
    relay.output("both", [split, split.port("big")])
    client = await embedded.start(App(relay))
    assert sorted(await client.call("r", [1, 10, 2], output="all")) == [-20, 2, 4]
    assert await client.call("r", [3, 11], output="big") == [11]
    assert await values_of(client, "r", "both") == [1, 10, 2, 3, 11]


async def test_every_root_gets_each_input_and_a_call_collects_only_its_own_values(embedded):
    relay = Relay.flow("r")
    relay.output("out", [relay.add(Times(factor), name=f"x{factor}") for factor in (1, 100)])
    client = await embedded.start(App(relay))
    answers = await asyncio.gather(*(client.call("r", n) for n in range(1, 30)))
    assert list(map(sorted, answers)) == [[n, 100 * n] for n in range(1, 30)]


async def test_a_source_listed_twice_delivers_once(embedded):
    relay = Relay.flow("r")
    first = relay.add(Times(1))
    second = relay.add(Times(1), after=[first, first.port("out")], name="second")
    relay.output("out", [second, second])
    assert await (await embedded.start(App(relay))).call("r", 1) == [1]


async def test_a_failed_branch_fails_the_call_and_leaves_the_other_applied(embedded):
    relay = Relay.flow("r")
    relay.output("out", [relay.add(Times(2)), relay.add(Split())])
    client = await embedded.start(App(relay))
    with refused("input.invalid", "split"):
        await client.call("r", 1)
    assert await values_of(client, "r") == [2]
    assert [letter.node for letter in await dead_letters_of(client, "r")] == ["split"]


async def test_an_emit_that_nothing_consumes_is_counted(flow):
    client = await flow(Split())
    assert await client.call("r", [1, 10, 11]) == [1]
    assert (await client.operations.describe("r")).nodes[0].unconsumed == 2


async def test_a_remote_node_waits_for_the_host_that_serves_it(flow, embedded):
    client = await flow(Split(), Remote("times"))
    await client.send("r", [1, 2])
    await embedded.add_host(App(Times(3)))
    assert await values_of(client, "r") == [3, 6]


async def test_registration_reports_every_problem_at_once(embedded):
    twice = Relay.flow("twice", Times(1), Times(2))
    with refused("topology.duplicate_node", "times", "topology.empty"):
        await embedded.start(App(twice, Relay.flow("empty")))


async def test_a_tasklet_placed_twice_under_one_name_is_not_called_a_cycle(flow):
    with refused("topology.duplicate_node", "name=") as caught:
        await flow(Times(1), Times(2))
    assert "cycle" not in caught.value.message
