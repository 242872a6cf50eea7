import asyncio
import time

import pytest

from support.embedded import Embedded, dead_letters_of, eventually, refused, states_of, values_of
from tasuki import App, Ctx, Relay, Retry, State, Tasklet, change


class Seen(State):
    items: list[int] = []

    @change
    def add(self, items: list[int]) -> None:
        self.items += items


async def test_a_bad_input_harms_neither_its_key_nor_another(embedded, app):
    client = await embedded.start(app)
    pairs = ("A", 1), ("A", "x"), ("A", 2), ("B", 1), ("B", 2)
    await client.send_many("sums", [{"key": key, "n": n} for key, n in pairs])
    assert await states_of(client, "sums", "sum") == {"A": {"total": 3}, "B": {"total": 3}}
    (letter,) = await dead_letters_of(client, "sums")
    assert (letter.node, letter.key, letter.input) == ("sum", "A", {"key": "A", "n": "x"})
    assert "$.n" in letter.error


@pytest.mark.parametrize("is_async", [False, True])
async def test_values_are_captured_at_the_call_and_a_failed_attempt_leaves_nothing(flow, embedded, is_async):
    class Flaky(Tasklet, name="flaky", retry=Retry(initial_seconds=0)):
        def run(self, input: list[int], state: Seen, ctx: Ctx) -> None:
            ctx.emit(state.items)
            state.add(input)
            ctx.emit(input)
            input.append(99)
            if ctx.attempt < 3:
                raise OSError

    class AsyncFlaky(Flaky):
        async def run(self, input: list[int], state: Seen, ctx: Ctx) -> None:
            await asyncio.sleep(0)
            super().run(input, state, ctx)

    tasklet = AsyncFlaky() if is_async else Flaky()
    client = await flow(tasklet)
    await client.send_many("r", [[1], [2]])
    assert await values_of(client, "r") == [[], [1], [1], [2]]
    await embedded.restart(App(Relay.flow("r", tasklet)))
    assert await client.state("r", "flaky") == {"items": [1, 2]}


async def test_each_cell_starts_from_its_own_defaults_or_from_init_state(flow):
    class Defaults(Tasklet, name="defaults", key_by="k"):
        def run(self, input: dict[str, int], state: Seen, ctx: Ctx) -> None:
            state.add([input["k"]])
            ctx.emit(input)

    class Seeded(Defaults, name="seeded"):
        def init_state(self, key):
            return Seen(items=[len(key)])

    client = await flow(Defaults(), Seeded())
    await client.send_many("r", [{"k": 7}, {"k": 80}])
    assert await states_of(client, "r", "defaults") == {"7": {"items": [7]}, "80": {"items": [80]}}
    assert await states_of(client, "r", "seeded") == {"7": {"items": [1, 7]}, "80": {"items": [2, 80]}}


async def test_a_state_that_run_does_not_declare_is_never_silently_lost(flow):
    class Undeclared(Tasklet, name="undeclared"):
        def init_state(self, key):
            return Seen()

        def run(self, input, state, ctx):
            state.add([input])

    client = await flow(Undeclared())
    await client.send("r", 1)

    async def parked():
        return (await client.operations.describe("r")).nodes[0].parked

    assert "state: Seen" in (await eventually(parked, 5))[0].error.message


async def test_changing_state_outside_a_change_fails_at_once_naming_the_field(flow):
    class Meddler(Tasklet, name="meddler"):
        def run(self, input: str, state: Seen, ctx: Ctx) -> None:
            state.add([1])
            if input == "assign":
                state.items = []
            elif input == "append":
                state.items.append(2)

    client = await flow(Meddler())
    await client.send_many("r", ["assign", "append", "behave"])
    letters = await dead_letters_of(client, "r")
    assert [(each.code, each.attempts, "items" in each.error) for each in letters] == [("state.mutated", 1, True)] * 2
    assert await client.state("r", "meddler") == {"items": [1]}


async def test_one_instance_is_set_up_and_torn_down_once_however_often_it_is_placed(embedded):
    class Pooled(Tasklet, name="pooled"):
        def __init__(self, log):
            self.log, self.retry, self.name = log, "a dependency", "another"

        async def setup(self):
            self.log.append("setup")

        def teardown(self):
            self.log.append("teardown")

        def run(self, input: str, state: None, ctx: Ctx) -> None:
            self.log.append(input)

    tasklet = Pooled([])
    client = await embedded.start(App(Relay.flow("a", tasklet), Relay.flow("b", tasklet)))
    assert await client.call("a", "a") == await client.call("b", "b") == []
    await embedded.stop_hosts()
    assert tasklet.log == ["setup", "a", "b", "teardown"]


async def test_a_failed_setup_stops_the_host_and_tears_down_what_was_set_up(flow, echo):
    class Broken(Tasklet, name="broken"):
        def setup(self):
            raise OSError("no database")

        def run(self, input: int, state: None, ctx: Ctx) -> None: ...

    echo.teardown = echo.gate.clear
    with refused("host.setup_failed", "broken", "no database"):
        await flow(echo, Broken())
    assert not echo.gate.is_set()


class Probe(Tasklet, name="probe"):
    def run(self, input: int, state: None, ctx: Ctx) -> None:
        self.ctx, first = ctx, ctx.now()
        time.sleep(0.003)
        ctx.emit([first, ctx.now(), ctx.attempt, ctx.cancelled, ctx.idempotency_key])


async def test_now_is_epoch_milliseconds_and_stands_still(flow):
    ((first, second, attempt, cancelled, _),) = await (await flow(Probe())).call("r", 1)
    assert (second, attempt, cancelled) == (first, 1, False)
    assert type(first) is int and abs(first / 1000 - time.time()) < 600


async def test_idempotency_keys_differ_by_input_node_and_data_directory(embedded, tmp_path):
    relay, keys, other = Relay.flow("r"), [], Embedded(tmp_path / "other")
    relay.output("out", [relay.add(Probe(), name=name) for name in "ab"])
    try:
        for system in embedded, other:
            client = await system.start(App(relay))
            await client.send_many("r", [1, 1])
            keys += [value[-1] for value in await values_of(client, "r")]
    finally:
        await other.close()
    assert len(set(keys)) == 8


async def test_a_ctx_kept_past_its_attempt_cannot_emit(flow):
    probe = Probe()
    await (await flow(probe)).call("r", 1)
    with refused("ctx.expired"):
        probe.ctx.emit(1)
