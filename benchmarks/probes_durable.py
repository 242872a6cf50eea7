"""Tasuki alone: sagas and tasks at scale. Give each --seconds 600 as its time limit."""

import asyncio
import itertools
import math
from collections.abc import Awaitable, Callable
from time import perf_counter

import harness
from bench_tasuki import Tasuki
from harness import CONCURRENCY, Metrics, expect
from probes import peak_mib


async def saga_endurance(peer: Tasuki, seconds: float) -> Metrics:
    """The rate of `saga`, and the controller's CPU time for each run, over each tenth of 500,000 runs."""

    async def op(i: int) -> None:
        expect("saga", (await peer.run("saga", i))[-1], "undo1" if i % 10 == 9 else "do3")

    ids, rates, costs = itertools.count(), [], []
    for _ in range(10):
        with harness.timed(peer) as metrics:
            await harness.drive(op, itertools.islice(ids, 50_000), CONCURRENCY, math.inf)
        rates.append(round(50_000 / metrics["seconds"]))
        costs.append(round(metrics["cpu_cores"]["server"] * metrics["seconds"] / 50_000 * 1e6))
    runs = (await peer.client.admin.describe_relay("saga")).runs
    expect("runs", (runs["completed"], runs["compensated"]), (450_000, 50_000))
    return {"per_s": rates, "controller_us_each": costs, "controller_peak_mib": peak_mib(peer, "server")}


async def until_parked(peer: Tasuki, count: int) -> None:
    while (await peer.client.admin.kinds())["nap"].tasks["waiting"] < count:
        await asyncio.sleep(0.02)


async def sleeping_tasks(peer: Tasuki, seconds: float) -> Metrics:
    """A million tasks that sleep for a day; then kill -9 the controller."""
    start = perf_counter()
    for first in range(0, 1_000_000, 2000):
        await asyncio.gather(*(peer.client.start("nap", i, id=f"nap-{i}") for i in range(first, first + 2000)))
    await until_parked(peer, 1_000_000)
    metrics = {"parked_per_s": round(1e6 / (perf_counter() - start)), "controller_peak_mib": peak_mib(peer, "server")}
    peer.kill("server")
    start = perf_counter()
    peer.start_controller()
    expect("task3", await peer.run("task3", 0), 3)
    metrics["answering_again_s"] = round(perf_counter() - start, 2)
    expect("asleep", (await peer.client.get("nap-123456")).waiting.on, "sleep")
    return metrics


async def trees(peer: Tasuki, seconds: float) -> Metrics:
    """Wide and deep trees, at a tenth of their size and at their whole: microseconds for each task."""
    client, metrics = peer.client, {}

    async def each(name: str, size: int, work: Callable[[], Awaitable[object]], want: object) -> None:
        start = perf_counter()
        expect(name, await work(), want)
        metrics.setdefault(name, {})[size] = round((perf_counter() - start) / size * 1e6)

    async def abort(name: str, size: int, kind: str, input: object, naps: int) -> None:
        async def aborted() -> int:
            await client.abort(id)
            expect("status", (await client.wait(id)).status, "aborted")
            return await total_aborted() - before

        id, before = await client.start(kind, input), await total_aborted()
        await until_parked(peer, naps)
        await each(name, size, aborted, size + 1)

    async def total_aborted() -> int:
        return sum(kind.tasks["aborted"] for kind in (await client.admin.kinds()).values())

    for size in 10_000, 100_000:
        await each("fanout_us", size, lambda size=size: peer.run("fanout", size), size * (size - 1))
        await abort("fanout_abort_us", size, "dormitory", size, size)
    for size in 2_000, 20_000:
        await each("chain_us", size, lambda size=size: peer.run("chain", (size, "child")), size)
        await abort("chain_abort_us", size, "chain", (size, "nap"), 1)
    return metrics | {"controller_peak_mib": peak_mib(peer, "server")}


if __name__ == "__main__":
    harness.WORKLOADS.clear()
    harness.WORKLOADS.update({probe.__name__: probe for probe in (saga_endurance, sleeping_tasks, trees)})
    harness.main(Tasuki)
