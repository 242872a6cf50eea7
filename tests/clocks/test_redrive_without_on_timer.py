from datetime import timedelta

import pytest

from support.embedded import collect, eventually
from tasuki import App, NonRetryable, Relay, Tasklet, TasukiError


class Plain(Tasklet, name="bell"):
    def run(self, input, state, ctx):
        ctx.emit(input)


class Failing(Tasklet, name="bell"):
    def run(self, input, state, ctx):
        ctx.set_timer("ring", after=timedelta(0))

    def on_timer(self, firing, state, ctx):
        raise NonRetryable("cracked")


async def test_a_dead_firing_is_not_redriven_into_run(embedded):
    client = await embedded.start(App(Relay.flow("bells", Failing())))
    await client.send("bells", 1)
    await eventually(lambda: collect(client.dead_letters("bells")))
    await embedded.restart(App(Relay.flow("bells", Plain())))

    with pytest.raises(TasukiError, match="has no on_timer now"):
        await client.redrive("bells")
    assert await client.admin.drop_dead_letters("bells") == 1
