"""Each feature, written once for all interfaces. It does the row's work, and checks the result off the clock."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from harness import CONCURRENCY, WINDOW_MS, expect
from matrix import inputs
from matrix.inputs import Value
from matrix.interfaces import INTERFACES, Command, Interface

SINGLE_REQUESTS = {"send", "call", "run", "execute", "signal"}


@dataclass(frozen=True)
class Row:
    label: str
    feature: Callable[[Any, "Row", list[Value]], Awaitable[None]]
    # What it needs of an interface.
    method: str
    # A relay or a kind of task.
    target: str
    count: int
    size: int = 100
    keys: int = 1000
    # Inputs that have settled before the clock starts.
    earlier: int = 0
    # For the async client, HTTP and TypeScript.
    in_flight: int = CONCURRENCY
    format: str = "jsonl"
    only: tuple[str, ...] = tuple(INTERFACES)

    @property
    def interfaces(self) -> list[str]:
        return [name for name in self.only if self.method not in INTERFACES[name].lacks]

    def values(self, via: Interface) -> list[Value]:
        count = max(round(self.count * via.share), 2) if self.method in SINGLE_REQUESTS else self.count
        values = inputs.values(count, self.size, self.keys)
        return list(map(inputs.sale, values)) if self.target == "sales" else values

    @property
    def history(self) -> list[Value]:
        return inputs.values(self.earlier, 100, self.keys) if self.earlier else []


def _in_order(values: list[Value]) -> list[Value]:
    return sorted(values, key=itemgetter("time"))


async def _settle(via: Interface, relay: str, sent: list[Value]) -> None:
    with via.rig.timed():
        await via.rig.client.drain(relay)
    expect("totals", await via.rig.stored(relay), inputs.totals(sent))


async def stream(via: Interface, row: Row, values: list[Value]) -> None:
    relay = await via.rig.fresh(row.target, row.history)
    await via.send_many(relay, values)
    await _settle(via, relay, row.history + values)


async def sends(via: Interface, row: Row, values: list[Value]) -> None:
    relay = await via.rig.fresh(row.target)
    await via.each("send", [(relay, value) for value in values])
    await _settle(via, relay, values)


async def calls(via: Interface, row: Row, values: list[Value]) -> None:
    relay = await via.rig.fresh(row.target, row.history)
    expect("answers", await via.each("call", [(relay, value) for value in values]), [[value] for value in values])
    expect("totals", await via.rig.stored(relay), inputs.totals(row.history + values))


async def windows(via: Interface, row: Row, values: list[Value]) -> None:
    relay, client = await via.rig.fresh(row.target), via.rig.client
    await via.send_many(relay, values)
    with via.rig.timed():
        await client.advance(relay, len(values) + WINDOW_MS)
        await client.drain(relay)
    sums: Counter[tuple[str, int]] = Counter()
    for value in values:
        sums[value["key"], value["time"] // WINDOW_MS * WINDOW_MS] += value["amount"]
    closed = [((record.key, record.value["start"]), record.value["value"]) async for record in client.read(relay)]
    expect("windows", sorted(closed), sorted(sums.items()))


async def timers(via: Interface, row: Row, values: list[Value]) -> None:
    relay, client = await via.rig.fresh(row.target), via.rig.client
    await via.send_many(relay, values)
    with via.rig.timed():
        await client.drain(relay)
        while (await client.admin.describe_relay(relay)).nodes["last"].timers:
            await asyncio.sleep(0.01)
    await _settle(via, relay, values)


async def runs(via: Interface, row: Row, values: list[Value]) -> None:
    outcomes = await via.each("run", [(row.target, value) for value in values])
    expect("outputs", [outcome["outputs"] for outcome in outcomes], [[value] for value in values])


async def streamed_runs(via: Interface, row: Row, values: list[Value]) -> None:
    relay = await via.rig.fresh(row.target)
    await via.send_many(relay, values)
    with via.rig.timed():
        await via.rig.client.drain(relay)
    expect("outputs", _in_order([record.value async for record in via.rig.client.read(relay)]), values)


async def tasks(via: Interface, row: Row, values: list[Value]) -> None:
    outcomes = await via.each("execute", [(row.target, value) for value in values])
    expect("results", [outcome["result"] for outcome in outcomes], values)


async def signals(via: Interface, row: Row, values: list[Value]) -> None:
    ids, before = await via.rig.listeners(len(values)), await via.rig.count(row.target, "completed")
    await via.each("signal", [(id, "go", value) for id, value in zip(ids, values, strict=True)])
    with via.rig.timed():
        await via.rig.until(row.target, "completed", before + len(ids))
    expect("results", await via.rig.results(ids), values)


async def started_tasks(via: Interface, row: Row, values: list[Value]) -> None:
    relay, before = await via.rig.fresh(row.target), await via.rig.count("echo", "completed")
    await via.send_many(relay, values)
    with via.rig.timed():
        await via.rig.until("echo", "completed", before + len(values))
    ids = [record.value async for record in via.rig.client.read(relay)]
    expect("results", _in_order(await via.rig.results(ids)), values)


async def restore(via: Interface, row: Row, values: list[Value]) -> None:
    """The first inputs that a new host gets for Cells with a past."""
    relay = await via.rig.fresh(row.target, row.history)
    via.rig.kill("worker")
    via.rig.start_host()
    await via.rig.client.call("counter", values[0])
    await via.send_many(relay, values)
    await _settle(via, relay, row.history + values)


async def redrive(via: Interface, row: Row, values: list[Value]) -> None:
    relay = await via.rig.fresh(row.target, values)
    expect("dead letters", (await via.rig.client.admin.describe_relay(relay)).nodes["last"].dead_letters, len(values))
    await via.each("redrive", [(relay,)])
    await _settle(via, relay, values)


async def _filled(via: Interface, row: Row, values: list[Value]) -> str:
    return await via.rig.once((row.target, row.count, row.size, row.keys), lambda: via.rig.fresh(row.target, values))


async def read(via: Interface, row: Row, values: list[Value]) -> None:
    records = await via.items("read", await _filled(via, row, values))
    expect("values", _in_order([record["value"] for record in records]), values)


async def list_keys(via: Interface, row: Row, values: list[Value]) -> None:
    """Cells, their states or dead letters: one for each value."""
    node = ["last"] if row.method.endswith("cells") else []
    found = await via.items(row.method, await _filled(via, row, values), *node)
    expect("keys", sorted(item["key"] for item in found), sorted(value["key"] for value in values))


async def list_runs(via: Interface, row: Row, values: list[Value]) -> None:
    found = await via.items(row.method, await _filled(via, row, values))
    expect("runs", sorted({run["id"]: run["status"] for run in found}.values()), ["completed"] * len(values))


async def list_tasks(via: Interface, row: Row, values: list[Value]) -> None:
    ids = await via.rig.once(row, lambda: via.rig.listeners(len(values)))
    expect("ids", sorted(task["id"] for task in await via.items(row.method)), sorted(ids))


async def send_file(via: Command, row: Row, values: list[Value]) -> None:
    relay = await via.rig.fresh(row.target)
    await via.send_many(relay, values, row.format)
    await _settle(via, relay, values)


async def run_file(via: Command, row: Row, values: list[Value]) -> None:
    file = inputs.write(via.rig.data / f"input.{row.format}", values)
    printed = await via.command("run", "matrix.app", "--relay", row.target, "--input", file)
    expect("outputs", _in_order(printed), values)
