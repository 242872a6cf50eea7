import asyncio

from support.embedded import eventually
from tasuki import App, Ctx, Relay, Retry, Tasklet


async def test_values_that_nothing_consumes_are_counted(embedded):
    class Chatty(Tasklet, name="chatty"):
        def run(self, input: int, state: None, ctx: Ctx) -> None:
            ctx.emit(input)
            ctx.emit(input, "nowhere")

    client = await embedded.start(App(Relay.steps("saga", Chatty())))
    assert (await client.run("saga", 1)).outputs == [1]
    assert (await client.admin.describe_relay("saga")).nodes["chatty"].unconsumed == 1


async def test_max_cells_does_not_keep_a_run_from_being_undone(embedded):
    go = asyncio.Event()

    class Once(Tasklet, name="once", key_by="key", max_cells=1):
        def run(self, input: dict[str, str], state: None, ctx: Ctx) -> None:
            ctx.emit(ctx.key)
            if ctx.key == "gone":
                ctx.delete_cell()

        def compensate(self, outputs: list[str], state: None, ctx: Ctx) -> None:
            ctx.emit("undone")

    class Last(Tasklet, name="last", retry=Retry(attempts=1)):
        async def run(self, input: str, state: None, ctx: Ctx) -> None:
            if input == "gone":
                await go.wait()
                raise ConnectionError

    client = await embedded.start(App(Relay.steps("saga", Once(), Last())))
    id = await client.start_run("saga", {"key": "gone"})

    async def has_passed_once():
        return (await client.get_run("saga", id)).history

    await eventually(has_passed_once)
    assert (await client.run("saga", {"key": "stays"})).status == "completed"
    go.set()
    outcome = await client.wait_run("saga", id)
    assert (outcome.status, outcome.history[-1].outputs) == ("compensated", ["undone"])
