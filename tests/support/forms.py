"""Writes one tasklet in both forms, so that a test can ask the same of each."""

import copy

from support.embedded import eventually
from tasuki import App, NonRetryable, Relay, State, Tasklet, change


def handle(add, total, input, ctx):
    """Adds `n` and emits the total. The input may ask for the Cell's deletion, or for a failure after the change."""
    total = add(input.get("n", 1)) if input.get("n", 1) else total
    ctx.emit(total)
    if input.get("delete"):
        ctx.delete_cell()
    if input.get("refuse"):
        raise NonRetryable("as asked")
    if ctx.attempt <= input.get("failures", 0):
        raise OSError("as asked")


def annotated(name, bases, fields, body):
    return type(name, bases, {"__annotations__": fields, **body})


class Form:
    """Keywords are options and callbacks. Callbacks take `self`, as methods do.

    A `counter` has one int, `field`, and the change `added(n)`. It awaits `before(input, ctx)` first. `start(key)` and
    `seed(data)` give that int for `init_state` and `state_from_json`.
    """

    def tasklet(self, run, name="node", **members):
        """One that records no changes."""
        return self._make(name, {"run": run} | members)


class ClassForm(Form):
    def _make(self, name, members):
        callbacks = {key: value for key, value in members.items() if callable(value)}
        options = {key: value for key, value in members.items() if key not in callbacks}
        return type("Made", (Tasklet,), callbacks, name=name, **options)()

    def counter(self, name="node", field="total", before=None, start=None, seed=None, **members):
        def added(self, n: int) -> None:
            setattr(self, field, getattr(self, field) + n)

        count = annotated("Count", (State,), {field: int}, {field: 0, "added": change(added)})

        async def run(self, input: dict, state: count, ctx):
            if before:
                await before(input, ctx)
            handle(lambda n: state.added(n) or getattr(state, field), getattr(state, field), input, ctx)

        if start:
            members["init_state"] = lambda self, key: count(**{field: start(key)})
        if seed:
            members["state_from_json"] = lambda self, data: count(**{field: seed(data)})
        return self._make(name, {"run": run} | members)


class ReferenceForm(Form):
    def _make(self, name, members):
        return type("Made", (), {"name": name, "init_state": lambda self, key: None} | members)()

    def counter(self, name="node", field="total", before=None, start=None, seed=None, **members):
        class Count:
            def __init__(self, value):
                setattr(self, field, value)

        def apply_change(self, state, change):
            state = copy.copy(state)
            setattr(state, field, getattr(state, field) + change["args"]["n"])
            return state

        async def run(self, input: dict, state, ctx):
            if before:
                await before(input, ctx)
            add = lambda n: getattr(ctx.apply({"name": "added", "args": {"n": n}}), field)  # noqa: E731
            handle(add, getattr(state, field), input, ctx)

        members["init_state"] = lambda self, key: Count(start(key) if start else 0)
        if seed:
            members["state_from_json"] = lambda self, data: Count(seed(data))
        return self._make(name, {"run": run, "apply_change": apply_change} | members)


def app_of(*tasklets, **options):
    """A chain, as the relay "r"."""
    return App(Relay.flow("r", *tasklets, **options))


async def status_of(client, node="node", relay="r"):
    return (await client.admin.describe_relay(relay)).nodes[node]


async def status_when(client, condition, node="node", relay="r"):
    async def probe():
        status = await status_of(client, node, relay)
        return condition(status) and status

    return await eventually(probe)


async def parked_cell(client, code, relay="r"):
    """Waits for the node's one parked Cell to have this code."""
    status = await status_when(client, lambda status: [cell.code for cell in status.parked] == [code], relay=relay)
    return status.parked[0]
