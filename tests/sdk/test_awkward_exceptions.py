"""An exception that is huge, or that holds what cannot be sent, is readable and leaves its work under control."""

import pytest

from support.embedded import dead_letters_of
from support.forms import parked_cell
from tasuki import App, Relay, Retry, Tasklet
from tasuki_proto.limits import ERROR_CHARACTERS

pytestmark = pytest.mark.parametrize(
    ("which", "words"), [("huge", ["OSError: begin", "characters cut", "xend"]), ("file", ["TextIOWrapper"])]
)


def explode(which):
    with open(__file__) as file:
        raise OSError("begin" + "x" * 20_000_000 + "end" if which == "huge" else file)


def assert_readable(message, words):
    assert len(message) <= ERROR_CHARACTERS
    assert [word for word in ("in explode", *words) if word not in message] == []


async def test_a_cell_that_one_holds_can_be_released(embedded, which, words):
    class Holding(Tasklet, name="node", on_failure="hold", retry=Retry(attempts=1)):
        def run(self, input, state, ctx):
            explode(input)

    client = await embedded.start(App(Relay.flow("r", Holding())))
    await client.send("r", which)
    assert_readable((await parked_cell(client, "handler.failed")).error, words)
    await client.admin.release_cell("r", "node", skip=True)
    [letter] = await dead_letters_of(client, "r")
    assert_readable(letter.error, words)


async def test_a_run_that_meets_one_in_a_stage_and_in_a_hook_can_be_brought_to_an_end(embedded, which, words):
    class First(Tasklet, name="first", compensate_retry=Retry(attempts=1)):
        def run(self, input, state, ctx):
            ctx.emit(input)

        def compensate(self, outputs, state, ctx):
            explode(*outputs)

    class Second(Tasklet, name="second", retry=Retry(attempts=1)):
        def run(self, input, state, ctx):
            explode(input)

    client = await embedded.start(App(Relay.steps("r", First(), Second())))
    outcome = await client.run("r", which)
    for error in outcome.error, outcome.stuck.error:
        assert_readable(error.message, words)
    await client.admin.skip_run("r", outcome.id)
    assert (await client.wait_run("r", outcome.id)).status == "compensated"
