"""What newcomers get wrong is refused early, with the remedy."""

from datetime import timedelta

import pytest

from support.embedded import refused
from tasuki import App, Ctx, Relay, Remote, Retry, Tasklet


def run(self, input: int, state: None, ctx: Ctx) -> None: ...


def tasklet(run=run, **options):
    return type("Mine", (Tasklet,), {"run": run}, **{"name": "mine"} | options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"keyby": "a"}, "key_by"),
        ({"name": "a/b"}, "without '/'"),
        ({"name": 7}, "name"),
        ({"retry": 3}, "Retry(attempts="),
        ({"retry": Retry(attempts=0)}, "at least 1"),
        ({"retry": Retry(initial_seconds=-1)}, "from 0"),
        ({"timeout_seconds": timedelta(seconds=1)}, "timeout_seconds"),
        ({"timeout_seconds": float("nan")}, "timeout_seconds"),
        ({"on_failure": "skip"}, "'hold'"),
        ({"mailbox_capacity": 0}, "1,048,576"),
        ({"mailbox_capacity": 2**20 + 1}, "1,048,576"),
    ],
)
def test_a_bad_option_is_refused_at_definition(options, words):
    with refused("topology.invalid_setting", words):
        tasklet(**options)


def test_all_bad_options_are_reported_at_once():
    with refused("topology.invalid_setting", "retry", "on_failure", "mailbox_capacity"):
        tasklet(retry=1, on_failure="", mailbox_capacity=0)


def no_state(self, input: int, ctx: Ctx): ...
def no_self(input: int, state: None, ctx: Ctx): ...
def extra(self, input: int, state: None, ctx: Ctx, db): ...
def keywords(self, input: int, *, state: None, ctx: Ctx): ...
def swapped(self, input: int, ctx: Ctx, state: None): ...
def wrapper(*arguments): ...
def plain_state(self, input: int, state: dict, ctx: Ctx): ...
def yields(self, input: int, state: None, ctx: Ctx):
    yield input


@pytest.mark.parametrize(
    ("handler", "words"),
    [
        *[(each, "run(self, input, state, ctx)") for each in (no_state, no_self, extra, keywords, swapped)],
        (plain_state, "subclass of State"),
        (wrapper, "functools.wraps"),
        (yields, "ctx.emit"),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_definition(handler, words):
    with refused("topology.invalid_setting", words):
        tasklet(handler)


class Nameless(Tasklet):
    run = run


class Idle(Tasklet, name="idle"):
    pass


Mine = tasklet()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Relay.flow("r", Mine), "write Mine()"),
        (lambda: Relay.flow("r", Nameless()), 'name="..."'),
        (lambda: Relay.flow("r", Idle()), "run(self, input, state, ctx)"),
        (lambda: Relay.flow(Mine()), "Relay.flow(name"),
        (lambda: Relay.flow("r", [Mine(), Mine()]), "separate arguments"),
        (lambda: Relay.flow("r", run), "subclass of Tasklet"),
        (lambda: Relay.flow("r", "mine"), "subclass of Tasklet"),
        (lambda: Relay.flow("r", Remote(Mine)), "Remote"),
        (lambda: Relay("r"), "Relay.flow"),
        (lambda: Relay.flow("r").add(Mine(), after="mine"), "add() returned"),
        (lambda: Relay.flow("r").add(Mine(), after=Relay.flow("s").add(Mine())), "add() returned"),
        (lambda: Relay.flow("r").add(Mine(), name=1), "name"),
        (lambda: (r := Relay.flow("r")).output("o", r.add(Mine()).port(1)), "port"),
        (lambda: (r := Relay.flow("r")).output("o", r.add(Mine()), retention_seconds=timedelta(1)), "seconds"),
        (lambda: App([Relay.flow("r", Mine())]), "separate arguments"),
        (lambda: App(Relay.flow("r").add(Mine())), "subclass of Tasklet"),
    ],
)
def test_bad_wiring_is_refused_where_it_is_written(build, words):
    with refused("topology.invalid_setting", words):
        build()


async def test_two_relays_cannot_share_a_name(embedded):
    with refused("topology.duplicate_relay"):
        await embedded.start(App(Relay.flow("r", Mine()), Relay.flow("r", Mine())))


async def test_swapping_the_arguments_of_emit_is_explained(flow):
    class Swapped(Tasklet, name="swapped"):
        def run(self, input: int, state: None, ctx: Ctx) -> None:
            ctx.emit("big", input)

    with refused("value.invalid", "emit(value, port="):
        await (await flow(Swapped())).call("r", 1)
