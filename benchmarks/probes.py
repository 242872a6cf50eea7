"""Tasuki alone: memory, recovery, disk use and blocking handlers."""

import asyncio
import itertools
import re
import statistics
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from time import perf_counter

import psutil

import harness
from bench_tasuki import Tasuki
from harness import FIRST, INPUTS, PERIOD, Metrics, counter_totals, expect


async def backlog(peer: Tasuki, seconds: float) -> Metrics:
    """Queue five million inputs with no host, then start one."""
    peer.kill("worker")
    sizes, periods = [], 5_000_000 // 5 // PERIOD + 1
    start = perf_counter()
    for _ in range(5):
        for _ in range(periods):
            await peer.send(INPUTS)
        sizes.append(harness.memory(peer, "rss")["server"])
    count, queued = 5 * periods * PERIOD, perf_counter()
    peer.start_host()
    expect("totals", await peer.totals(), FIRST | counter_totals(count))
    return {
        "ops": count,
        "queued_per_s": round(count / (queued - start)),
        "controller_mib_at_each_million": sizes,
        "caught_up_per_s": round(count / (perf_counter() - queued)),
    }


async def blocking(peer: Tasuki, seconds: float) -> Metrics:
    """200 Cells that each sleep 100 ms, and a cheap Cell of the same tasklet called meanwhile."""

    async def call(key: str, sleep_ms: int) -> float:
        start = perf_counter()
        expect("answer", await peer.client.call("sleeper", {"key": key, "amount": sleep_ms}), [sleep_ms])
        return perf_counter() - start

    rounds, cheap = [], []
    for _ in range(10):
        sleepers = asyncio.gather(*(call(f"k{i}", 100) for i in range(200)))
        while not sleepers.done():
            await asyncio.sleep(0.002)
            cheap.append(await call("cheap", 0))
        rounds.append(max(sleepers.result()))
    return {
        "first_round_ms": round(rounds[0] * 1e3),
        "median_round_ms": round(statistics.median(rounds) * 1e3),
        "cheap_p50_ms": round(statistics.median(cheap) * 1e3, 1),
        "cheap_max_ms": round(max(cheap) * 1e3, 1),
    }


def peak_mib(peer: Tasuki, role: str) -> int:
    [process] = [process for name, process in peer.processes if name == role]
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024


async def million_cells(peer: Tasuki, seconds: float) -> Metrics:
    """Two inputs for each of a million keys, with 128 MiB for the host's states; then kill -9 the controller."""
    peer.kill("worker")
    peer.start_host("--cache-mib", "128")
    expect("total", await peer.add("first", 0), 1)
    idle_mib, rates = peak_mib(peer, "worker"), []
    for _ in range(2):
        start = perf_counter()
        await peer.send((f"k{i}", 1) for i in range(1_000_000))
        await peer.client.drain(peer.relay)
        rates.append(round(1_000_000 / (perf_counter() - start)))
    metrics = {
        "created_per_s": rates[0],
        "revisited_per_s": rates[1],
        "controller_peak_mib": peak_mib(peer, "server"),
        "host_peak_over_idle_mib": peak_mib(peer, "worker") - idle_mib,
    }
    peer.kill("server")
    start = perf_counter()
    peer.start_controller()
    expect("total", await peer.add("k123456", 0), 2)
    metrics["answering_again_s"] = round(perf_counter() - start, 2)
    expect("totals", Counter((await peer.totals()).values()), {1: 1, 2: 1_000_000})
    return metrics


async def restore(peer: Tasuki, seconds: float) -> Metrics:
    """A new host's first call to one Cell, after about one and ten million inputs.

    The time depends on how far the Cell is past its last snapshot, so each is sampled across one whole cycle.
    """
    metrics, sent = {}, 0
    for millions in 1, 10:
        samples = []
        for count in range(millions * 1_000_000, millions * 1_000_000 + 320_000, 40_000):
            await peer.send(itertools.repeat(("old", 1), count - sent))
            await peer.client.drain(peer.relay)
            sent = count
            peer.kill("worker")
            peer.start_host()
            await peer.add("first", 0)
            start = perf_counter()
            expect("total", await peer.add("old", 0), sent)
            samples.append(round((perf_counter() - start) * 1e3))
        metrics[f"after_{millions}m_ms"] = {"mean": round(statistics.mean(samples)), "max": max(samples)}
    return metrics


async def disk(peer: Tasuki, seconds: float) -> Metrics:
    """The data directory under steady load on 20 keys, with outputs kept for 2 s. Give it --seconds 120."""
    peer.use("brief")
    inputs = [(f"k{i % 20}", 1) for i in range(20_000)]
    start, sent, peaks = perf_counter(), 0, [0] * 8
    while (elapsed := perf_counter() - start) < seconds:
        await peer.send(inputs)
        sent += len(inputs)
        with suppress(FileNotFoundError):
            size = sum(file.stat().st_size for file in (peer.data / "data").rglob("*"))
            peaks[int(8 * elapsed / seconds)] = max(peaks[int(8 * elapsed / seconds)], size // 2**20)
    expect("totals", set((await peer.totals()).values()), {sent // 20})
    return {"ops": sent, "peak_mib_in_each_eighth": peaks}


async def timers(peer: Tasuki, seconds: float) -> Metrics:
    """A million timers on as many Cells; with those pending, CPU while idle, lone timers, and 100,000 due together."""
    [controller] = [psutil.Process(process.pid) for role, process in peer.processes if role == "server"]
    records = peer.client.read("alarm", follow=True)

    async def set_timers(keys: Iterable[str], in_seconds: float) -> float:
        at = round((time.time() + in_seconds) * 1000)
        await peer.client.send_many("alarm", ({"key": key, "amount": at} for key in keys))
        await peer.client.drain("alarm")
        return at / 1000

    start = perf_counter()
    await set_timers((f"k{i}" for i in range(1_000_000)), 86_400)
    metrics: Metrics = {"set_per_s": round(1_000_000 / (perf_counter() - start))}
    await asyncio.sleep(5)
    before = sum(controller.cpu_times()[:2])
    await asyncio.sleep(10)
    metrics["idle_cores"] = round((sum(controller.cpu_times()[:2]) - before) / 10, 4)

    late_ms = []
    for _ in range(40):
        await set_timers(["lone"], 0.23)
        late_ms.append((await anext(records)).value)
    metrics["late_ms"] = {
        name: round(f(late_ms), 1) for name, f in (("min", min), ("p50", statistics.median), ("max", max))
    }

    due = await set_timers((f"burst{i}" for i in range(100_000)), 6)
    expect("set before they were due", time.time() < due, True)
    fired = {(await anext(records)).key for _ in range(100_000)}
    metrics["fired_per_s"] = round(100_000 / (time.time() - due))
    status = (await peer.client.admin.describe_relay("alarm")).nodes["alarm"]
    expect("fired and pending", (len(fired), status.timers), (100_000, 1_000_000))
    return metrics | {"controller_peak_mib": peak_mib(peer, "server")}


if __name__ == "__main__":
    harness.WORKLOADS.clear()
    harness.WORKLOADS.update(
        {probe.__name__: probe for probe in (backlog, blocking, million_cells, restore, disk, timers)}
    )
    harness.main(Tasuki)
