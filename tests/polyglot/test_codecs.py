"""A Cell's state goes only to hosts in the language that wrote it."""

import asyncio
from pathlib import Path

import pytest

from support import typescript
from support.embedded import eventually, refused
from tasuki import App, Ctx, Relay, Remote, State, Tasklet, change

pytestmark = [pytest.mark.slow, typescript.needs_node]

KEYS = [f"k{index}" for index in range(32)]


class Tally(State):
    python: int = 0

    @change
    def add(self) -> None:
        self.python += 1


class Count(Tasklet, name="count", key_by="key"):
    def run(self, input: dict[str, str], state: Tally, ctx: Ctx) -> None:
        state.add()
        ctx.emit(f"python {state.python}")


@pytest.mark.parametrize("form", ["placed", "offered"])
async def test_state_stays_with_the_language_that_wrote_it(embedded, cluster, form):
    graph = Relay.flow("counts", Count() if form == "placed" else Remote("count"))
    python = App(graph) if form == "placed" else App(Count())
    client = await embedded.start(App(graph) if form == "offered" else App())

    def start_typescript(**options):
        app = f"{Path(__file__).with_name('counter_app.ts')}:{form}"
        return asyncio.to_thread(typescript.start_host, cluster, app, address=embedded.address, **options)

    async def count():
        return {answer for [answer] in await asyncio.gather(*(client.call("counts", {"key": key}) for key in KEYS))}

    async def assert_read_as(state):
        assert [cell.state async for cell in client.cells("counts", "count")] == [state] * len(KEYS)
        for key in KEYS:
            assert (await client.admin.cell_history("counts", "count", key)).state == state

    # With nothing stored, the later host takes the node, and the earlier one stays connected.
    idle = await embedded.add_host(python)
    owner = await start_typescript()
    assert await count() == {"typescript 1"}
    await assert_read_as({"typescript": 1})
    with refused("topology.codec_changed", "typescript-json"):
        await embedded.add_host(python)

    owner.kill9()

    async def is_hostless():
        return not (await client.admin.describe_relay("counts")).nodes["count"].hosts

    await eventually(is_hostless)
    with refused("call.timeout"):
        await client.call("counts", {"key": KEYS[0]}, timeout=0.2)
    for read in client.state, client.admin.cell_history:
        with refused("host.unavailable"):
            await read("counts", "count", KEYS[1])

    # And the other way about.
    await client.admin.drop_node("counts", "count")
    await embedded.stop_host(idle)
    await start_typescript()
    await embedded.add_host(python)
    assert await count() == {"python 1"}
    await assert_read_as({"python": 1})
    intruder = await start_typescript(wait=False)
    await asyncio.to_thread(intruder.wait_for_log, "topology.codec_changed.*python-json")
    assert await count() == {"python 2"}
