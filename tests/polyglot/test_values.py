"""Values go between a Python host and a TypeScript host unchanged, or are refused with a reason."""

import asyncio
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path
from typing import Any

import msgspec

from support import typescript
from support.embedded import refused
from tasuki import App, Ctx, Next, Relay, Remote, RunningTask, Task, Tasklet, phase

pytestmark = typescript.needs_node

MOMENT = datetime(2026, 3, 1, 9, 30, 0, 250_000, UTC)
TOKYO = timezone(timedelta(hours=9))
DEEP = json.loads("[" * 120 + "]" * 120)

# The TypeScript type, the value, and what TypeScript sees. It must come back equal.
CARRIED = [
    ("any", 2**53 - 1, "9007199254740991"),
    ("any", [2**53 + 1, -(2**53), 10**30], f"[ 9007199254740993n, -9007199254740992n, {10**30}n ]"),
    ("any", [2.0**60, 1e300, 0.1 + 0.2], "[ 1152921504606847000, 1e+300, 0.30000000000000004 ]"),
    ("any", 'a "9007199254740993", 9007199254740993', "'a \"9007199254740993\", 9007199254740993'"),
    ("any", "\ufeff😀\x00", "'\ufeff😀\\x00'"),
    ("any", {"__proto__": {"x": 1}}, "{ ['__proto__']: { x: 1 } }"),
    ("any", DEEP, "[ [ [Array] ] ]"),
    ("bigint", 5, "5n"),
    ("bigint", 2**63 - 1, "9223372036854775807n"),
    ("date", MOMENT, "2026-03-01T09:30:00.250Z"),
    ("date", MOMENT.astimezone(TOKYO), "2026-03-01T09:30:00.250Z"),
    ("dateText", MOMENT.replace(microsecond=1), "'2026-03-01T09:30:00.000001Z'"),
    ("dateText", MOMENT.replace(tzinfo=None), "'2026-03-01T09:30:00.250000'"),
    ("bytes", b"\x00\xff", "<Buffer 00 ff>"),
    ("nullable", {"a": None}, "{ a: null }"),
    ("optional", {}, "{}"),
]
REFUSED = [
    ("number", 2**53 + 1, "received bigint"),
    ("date", MOMENT.replace(microsecond=1), "only milliseconds"),
    ("date", MOMENT.replace(tzinfo=None), "no time zone"),
    ("record", {"__proto__": 1}, "__proto__"),
    ("nullable", {}, ".value.a"),
    ("optional", {"a": None}, ".value.a"),
]
# By their names in values_app.ts.
MADE = {"bigint": 2**64 + 1, "largeNumber": 2.0**60, "date": MOMENT, "bytes": b"\x00\xff", "absent": {"b": None}}
UNMADE = {
    "nan": ("value.invalid", ".value.a[0] is NaN"),
    "hole": ("value.invalid", ".value[0] is undefined"),
    "surrogate": ("value.invalid", ".value.text has a lone surrogate"),
    "map": ("value.invalid", "Object.fromEntries"),
    "set": ("value.invalid", "[...set]"),
    "deep": ("limit.exceeded", "128 levels"),
    "large": ("limit.exceeded", "16,777,216"),
}


class Pass(Tasklet, name="pass"):
    def run(self, input: Any, state: None, ctx: Ctx) -> None:
        ctx.emit(input)


class Keyed(Tasklet, name="keyed", key_by="key"):
    def run(self, input: dict[str, Any], state: None, ctx: Ctx) -> None:
        ctx.emit([*input["keys"], ctx.key])


@dataclass
class Begin: ...


@dataclass
class Spawned: ...


class Parent(Task[Any, Begin | Spawned, Any], name="parent"):
    def initial(self, input: Any) -> Begin:
        return Begin()

    @phase
    def spawn(self, task: RunningTask[Any, Begin]):
        return lambda tx: Next.wait(Spawned(), on=[tx.spawn("carry", task.input)])

    @phase
    def finish(self, task: RunningTask[Any, Spawned]) -> Next:
        return Next.complete(task.results[0].unwrap())


across = Relay.flow("across")
across.output("out", across.add(Pass(), name="back", after=across.add(Remote("look"), after=across.add(Pass()))))
app = App(
    across,
    Relay.flow("made", Remote("make"), Pass()),
    Relay.flow("keys", Remote("by-field"), Remote("by-function"), Keyed()),
    Parent(),
)


def read_as(expected, data):
    """Strictly, so that a number of the wrong kind is not put right."""
    return msgspec.convert(data, type(expected))


async def test_values_cross_unchanged_or_are_refused(embedded, cluster):
    client = await embedded.start(app)
    script = Path(__file__).with_name("values_app.ts")
    await asyncio.to_thread(typescript.start_host, cluster, script, address=embedded.address)

    for kind, value, seen in CARRIED:
        [output] = await client.call("across", {"type": kind, "value": value})
        result = (await client.execute(Parent, {"type": kind, "value": value})).unwrap()
        for answer in output, result:
            assert (answer["seen"], read_as(value, answer["value"])) == (seen, value)

    for kind, value, words in REFUSED:
        with refused("input.invalid", words):
            await client.call("across", {"type": kind, "value": value})
        error = (await client.execute("carry", {"type": kind, "value": value}, timeout=30)).error
        assert error.code == "input.invalid" and words in error.message

    for value in float("inf"), "\ud800":
        with refused("value.invalid", "['value']"):
            await client.call("across", {"type": "any", "value": value})

    for name, value in MADE.items():
        [output] = await client.call("made", name)
        assert read_as(value, output["value"]) == value

    for name, (code, words) in UNMADE.items():
        with refused(code, words):
            await client.call("made", name)

    for key in "😀", "\ufeffa", "a\x00", "__proto__", "", 7, 2**53 + 1, -(2**63):
        assert await client.call("keys", {"key": key, "keys": []}) == [[str(key)] * 3]
