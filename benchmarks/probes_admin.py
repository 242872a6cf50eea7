"""Tasuki alone: what operators' requests take as the data grows. Give it --seconds 600 as its time limit."""

import asyncio
import statistics
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from time import perf_counter
from typing import ClassVar

import harness
from bench_tasuki import Tasuki
from harness import Metrics, expect
from probes_durable import until_parked

PAGE = 50
ROUNDS = 9


class Operated(Tasuki):
    defaults: ClassVar = Tasuki.defaults | {"sizes": "1000,1000000"}


async def median_ms(work: Callable[[], Awaitable[object]], want: object) -> float:
    times = []
    for _ in range(ROUNDS):
        start = perf_counter()
        expect("answer", await work(), want)
        times.append(perf_counter() - start)
    return round(statistics.median(times) * 1e3, 1)


async def page(items: AsyncIterator[object]) -> int:
    count = 0
    async for _ in items:
        if (count := count + 1) == PAGE:
            break
    return count


async def grow(peer: Tasuki, numbers: range) -> None:
    """A Cell and a sleeping task for each number."""
    await peer.send((f"k{i:07}", 1) for i in numbers)
    await peer.client.drain(peer.relay)
    for first in range(0, len(numbers), 2000):
        await asyncio.gather(*(peer.client.start("nap", i, id=f"nap-{i:07}") for i in numbers[first : first + 2000]))
    await until_parked(peer, numbers.stop)


async def measure(peer: Tasuki, size: int) -> dict[str, float]:
    admin, key, id = peer.client.admin, f"k{size // 2:07}", f"nap-{size // 2:07}"

    def cells(**options: object) -> Callable[[], Awaitable[int]]:
        return lambda: page(admin.cells(peer.relay, "counter", page_size=PAGE, **options))

    def tasks(**options: object) -> Callable[[], Awaitable[int]]:
        return lambda: page(admin.tasks(descending=True, page_size=PAGE, **options))

    async def problems() -> int:
        return len((await admin.status()).problems)

    async def cause(target: str) -> str:
        return (await admin.why(target))[0].cause

    requests = {
        "cells_first": (cells(), PAGE),
        "cells_middle": (cells(after=key), PAGE),
        "cells_idle": (cells(status="idle"), PAGE),
        "cells_held": (cells(status="held"), 0),
        "tasks_first": (tasks(), PAGE),
        "tasks_middle": (tasks(after=id), PAGE),
        "tasks_waiting": (tasks(status="waiting"), PAGE),
        "tasks_pending": (tasks(status="pending"), 0),
        "status": (problems, 0),
        "why_relay": (lambda: cause(peer.relay), "idle"),
        "why_cell": (lambda: cause(f"{peer.relay}/counter/{key}"), "idle"),
        "why_task": (lambda: cause(id), "timer"),
    }
    return {name: await median_ms(work, want) for name, (work, want) in requests.items()}


async def listing(peer: Tasuki, seconds: float) -> Metrics:
    """Milliseconds for a page of 50, status and why, with each of the knob `sizes` of Cells and of tasks."""

    async def show_help() -> int:
        return subprocess.run([sys.executable, "-m", "tasuki_cli", "--help"], capture_output=True).returncode

    metrics, made = {"help_ms": await median_ms(show_help, 0)}, 0
    for size in map(int, peer.knobs["sizes"].split(",")):
        await grow(peer, range(made, made := size))
        for name, ms in (await measure(peer, size)).items():
            metrics.setdefault(f"{name}_ms", {})[size] = ms
    return metrics


if __name__ == "__main__":
    harness.WORKLOADS.clear()
    harness.WORKLOADS.update({"listing": listing})
    harness.main(Operated)
