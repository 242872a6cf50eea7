"""Workloads, process control and the command line shared by every driver."""

from __future__ import annotations

import argparse
import asyncio
import itertools
import json
import math
import os
import random
import secrets
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar

import aiohttp
import psutil
import uvloop

HOST = "127.0.0.1"
KEYS = int(os.environ.get("BENCH_KEYS", 1_000))
# With 100, one streamed input in a hundred has a negative amount, which only Tasuki's handler refuses.
FAIL_EVERY = int(os.environ.get("BENCH_FAIL_EVERY", 0))
CHILDREN = 1_000
CONCURRENCY = int(os.environ.get("BENCH_IN_FLIGHT", 64))
MAX_STREAM_OPS = 3_000_000
WINDOW_MS = 60_000
WARMUP_SECONDS = float(os.environ.get("BENCH_WARMUP_SECONDS", 1))
GRACE_SECONDS = 120.0

# Counter input i is INPUTS[i % PERIOD], so that nothing is built per input while timing.
PERIOD = 7 * KEYS
INPUTS = [(f"k{i % KEYS}", i % 7 + 1) for i in range(PERIOD)]
for _failing in random.Random(0).sample(range(KEYS, PERIOD), PERIOD // FAIL_EVERY if FAIL_EVERY else 0):
    INPUTS[_failing] = INPUTS[_failing][0], -1
_RUNNING_SUMS = [0, *itertools.accumulate(max(amount, 0) for _, amount in INPUTS)]
FIRST = {"first": 1}  # the addition that ends the cold start, on a key no workload uses

Metrics = dict[str, Any]


def expect(what: str, got: object, want: object) -> None:
    if got != want:
        raise AssertionError(f"{what}: got {got!r:.300}, want {want!r:.300}")


def free_ports(count: int) -> list[int]:
    sockets = [socket.create_server((HOST, 0)) for _ in range(count)]
    ports = [s.getsockname()[1] for s in sockets]
    for s in sockets:
        s.close()
    return ports


def environment(data: Path) -> dict[str, str]:
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(data),
        "DO_NOT_TRACK": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": str(Path(__file__).parent.resolve()),
    }


class Peer(ABC):
    """A system under test: its processes, and the operations the workloads need."""

    defaults: ClassVar[dict[str, str]]

    def __init__(self, home: Path, data: Path, knobs: dict[str, str], stack: AsyncExitStack) -> None:
        self.home, self.data, self.knobs, self.stack = home, data, knobs, stack
        self.python = home / "venv/bin/python"
        self.processes: list[tuple[str, subprocess.Popen[bytes]]] = []
        self.http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        stack.push_async_callback(self.http.close)

    @abstractmethod
    async def start(self) -> None:
        """Start the server and workers; return once they accept work."""

    @abstractmethod
    async def add(self, key: str, amount: int) -> int:
        """Add to the key's total and return the new total."""

    @abstractmethod
    async def send(self, inputs: list[tuple[str, int]]) -> None:
        """Return once these additions are durably accepted, applied or not."""

    @abstractmethod
    async def totals(self) -> dict[str, int]:
        """Read back every key's stored total."""

    async def run(self, workflow: str, arg: int) -> Any:
        """Run `task3`, `saga` or `fanout` and return its result. The counter workloads do not need it."""
        raise NotImplementedError(f"{type(self).__name__} cannot run {workflow}")

    async def sum_windows(self, times: range) -> dict[tuple[str, int], int]:
        """Send counter input i with event time i, close every window, and return the sums by key and start."""
        raise NotImplementedError(f"{type(self).__name__} has no windows")

    async def post(self, url: str, body: object) -> Any:
        async with self.http.post(url, json=body, headers={"accept": "application/json"}) as reply:
            content = await reply.read()
            if not reply.ok:
                raise RuntimeError(f"{url}: {reply.status} {content[:300]!r}")
            return json.loads(content) if content else None

    def spawn(
        self,
        role: str,
        *argv: object,
        env: dict[str, str] | None = None,
        user: str | None = None,
        stop: signal.Signals = signal.SIGTERM,
    ) -> None:
        """Start a process with a minimal environment; it is stopped when the run ends."""
        with (self.data / f"{role}.log").open("ab") as log:
            process = subprocess.Popen(
                [str(arg) for arg in argv],
                env=environment(self.data) | (env or {}),
                cwd=self.data,
                stdout=log,
                stderr=log,
                user=user,
                start_new_session=True,
            )
        self.processes.append((role, process))
        self.stack.callback(_stop, process, stop)

    def start_postgres(self, port: int, role: str = "server") -> str:
        user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        directory, password = self.data / "postgres", secrets.token_hex()
        directory.mkdir(mode=0o700)
        (directory / "password").write_text(password)
        if user:
            self.data.chmod(0o711)
            shutil.chown(directory, user)
        initdb = [str(self.home / "bin/initdb"), "-U", "bench", "-A", "scram-sha-256", "--pwfile", "password"]
        initdb += ["--no-locale", "-E", "UTF8", "data"]
        subprocess.run(initdb, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)
        settings = [f"--listen_addresses={HOST}", f"--port={port}", "--unix_socket_directories="]
        settings += ["--shared_buffers=512MB", "--max_connections=300"]
        postgres = self.home / "bin/postgres"
        self.spawn(role, postgres, "-D", directory / "data", *settings, user=user, stop=signal.SIGINT)
        return f"postgresql://bench:{password}@{HOST}:{port}/postgres"

    async def ready(self, probe: Callable[[], Awaitable[object]]) -> None:
        """Retry `probe` until it succeeds, a process dies or 30 seconds pass."""
        deadline = perf_counter() + 30
        while True:
            try:
                await probe()
                return
            except Exception:
                if perf_counter() > deadline or any(p.poll() is not None for _, p in self.processes):
                    raise
                await asyncio.sleep(0.02)

    def usage(self, measure: Callable[[psutil.Process], float]) -> dict[str, float]:
        """Sum `measure` over each role's process trees."""
        sums = defaultdict(float, client=measure(psutil.Process()))
        for role, process in self.processes:
            root = psutil.Process(process.pid)
            for member in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    sums[role] += measure(member)
        return sums


def _stop(process: subprocess.Popen[bytes], stop: signal.Signals) -> None:
    process.send_signal(stop)
    try:
        process.wait(2)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def cpu_seconds(process: psutil.Process) -> float:
    return float(sum(process.cpu_times()[:4]))  # own and reaped children's, user and system


@contextmanager
def timed(peer: Peer) -> Iterator[Metrics]:
    """Record the wall time of the block and the cores used by each role or stolen by a hypervisor."""

    def snapshot() -> dict[str, float]:
        return peer.usage(cpu_seconds) | {"steal": psutil.cpu_times().steal}

    metrics: Metrics = {}
    before, start = snapshot(), perf_counter()
    yield metrics
    elapsed = perf_counter() - start
    cores = {role: round((used - before[role]) / elapsed, 2) for role, used in snapshot().items()}
    metrics.update(seconds=round(elapsed, 4), cpu_cores=cores)


async def drive(
    op: Callable[[int], Awaitable[None]], ids: Iterator[int], concurrency: int, seconds: float
) -> list[float]:
    """Keep `concurrency` operations in flight until time or ids run out; return their latencies."""
    latencies: list[float] = []
    deadline = perf_counter() + seconds

    async def lane() -> None:
        while (start := perf_counter()) < deadline and (i := next(ids, None)) is not None:
            await op(i)
            latencies.append(perf_counter() - start)

    async with asyncio.TaskGroup() as lanes:
        for _ in range(concurrency):
            lanes.create_task(lane())
    return latencies


async def closed_loop(peer: Peer, op: Callable[[int], Awaitable[None]], concurrency: int, seconds: float) -> Metrics:
    ids = itertools.count()
    await drive(op, ids, concurrency, WARMUP_SECONDS)
    with timed(peer) as metrics:
        latencies = await drive(op, ids, concurrency, seconds)
    cuts = statistics.quantiles(latencies, n=100, method="inclusive")
    return metrics | {
        "ops": len(latencies),
        "ops_per_s": round(len(latencies) / metrics["seconds"], 1),
        "p50_ms": round(cuts[49] * 1e3, 3),
        "p99_ms": round(cuts[98] * 1e3, 3),
    }


def counter_totals(count: int) -> dict[str, int]:
    """Every key's total after the first `count` inputs."""
    periods, rest = divmod(count, PERIOD)
    totals: Counter[str] = Counter()
    for i, (key, amount) in enumerate(INPUTS[:count]):
        totals[key] += max(amount, 0) * (periods + (i < rest))
    return dict(totals)


def counter_sum(count: int) -> int:
    """The sum of those totals, which is quick enough to work out while timing."""
    periods, rest = divmod(count, PERIOD)
    return periods * _RUNNING_SUMS[PERIOD] + _RUNNING_SUMS[rest]


def window_sums(times: range) -> dict[tuple[str, int], int]:
    sums: Counter[tuple[str, int]] = Counter()
    for i in times:
        key, amount = INPUTS[i % PERIOD]
        sums[key, i - i % WINDOW_MS] += amount
    return dict(sums)


def stream_size(rate: float, seconds: float) -> int:
    return min(max(int(rate * seconds), KEYS), MAX_STREAM_OPS)


async def counter_call(peer: Peer, seconds: float, concurrency: int) -> Metrics:
    replies: dict[str, list[tuple[int, int]]] = defaultdict(list)

    async def op(i: int) -> None:
        key, amount = INPUTS[i % PERIOD]
        replies[key].append((await peer.add(key, amount), amount))

    metrics = await closed_loop(peer, op, concurrency, seconds)
    for key, pairs in replies.items():
        totals, amounts = zip(*sorted(pairs), strict=True)
        expect(f"replies for {key}", totals, tuple(itertools.accumulate(amounts)))
    expect("stored totals", await peer.totals(), FIRST | {key: max(pairs)[0] for key, pairs in replies.items()})
    return metrics


async def counter_stream(peer: Peer, seconds: float) -> Metrics:
    batch, ids, sent = int(peer.knobs["batch"]), itertools.count(), 0
    stored: dict[str, int] = {}
    tape = INPUTS * (batch // PERIOD + 2)

    async def op(i: int) -> None:
        offset = i * batch % PERIOD
        await peer.send(tape[offset : offset + batch])

    async def stream(count: int, limit: float = math.inf) -> tuple[int, float]:
        nonlocal sent, stored
        start, lanes = perf_counter(), max(4, CONCURRENCY // batch)
        ops = batch * len(await drive(op, itertools.islice(ids, math.ceil(count / batch)), lanes, limit))
        ingest = perf_counter() - start
        base, goal = (sum(FIRST.values()) + counter_sum(each) for each in (sent, sent + ops))
        sent += ops
        while (applied := sum((stored := await peer.totals()).values())) < goal:
            # Poll rarely while the end is far off, so that reading does not slow the peer.
            left = (perf_counter() - start) * min((goal - applied) / max(applied - base, 1), 1)
            await asyncio.sleep(min(max(left / 4, 0.01), 0.5))
        return ops, ingest

    await stream(KEYS)  # creates the keys, so it says little about the rate
    count = KEYS
    while True:
        start = perf_counter()
        warmed, _ = await stream(count)
        if (elapsed := perf_counter() - start) >= WARMUP_SECONDS or count == MAX_STREAM_OPS:
            break
        count = stream_size(warmed / elapsed, 1.25 * WARMUP_SECONDS)
    with timed(peer) as metrics:
        ops, ingest = await stream(stream_size(warmed / elapsed, seconds), seconds)
    expect("stored totals", stored, FIRST | counter_totals(sent))
    return metrics | {
        "ops": ops,
        "ops_per_s": round(ops / metrics["seconds"], 1),
        "acks_per_s": round(ops / ingest, 1),
    }


async def window_stream(peer: Peer, seconds: float) -> Metrics:
    start, warm = perf_counter(), 3 * WINDOW_MS
    await peer.sum_windows(range(warm))
    times = range(warm, warm + stream_size(warm / (perf_counter() - start), seconds))
    with timed(peer) as metrics:
        sums = await peer.sum_windows(times)
    expect("window sums", sums, window_sums(times))
    return metrics | {"ops": len(times), "ops_per_s": round(len(times) / metrics["seconds"], 1)}


async def task3(peer: Peer, seconds: float, concurrency: int) -> Metrics:
    async def op(i: int) -> None:
        expect(f"task3({i})", await peer.run("task3", i), i + 3)

    return await closed_loop(peer, op, concurrency, seconds)


async def saga(peer: Peer, seconds: float) -> Metrics:
    async def op(i: int) -> None:
        ending = ["undo2", "undo1"] if i % 10 == 9 else ["do3"]
        expect(f"saga({i})", await peer.run("saga", i), ["do1", "do2", *ending])

    return await closed_loop(peer, op, CONCURRENCY, seconds)


async def fanout(peer: Peer, seconds: float) -> Metrics:
    async def op(children: int) -> None:
        expect("fanout", await peer.run("fanout", children), sum(2 * i for i in range(children)))

    await op(CONCURRENCY)
    with timed(peer) as metrics:
        await op(CHILDREN)
    return metrics | {"ops": CHILDREN}


WORKLOADS: dict[str, Callable[[Peer, float], Awaitable[Metrics]]] = {
    "counter_call": partial(counter_call, concurrency=CONCURRENCY),
    "counter_latency": partial(counter_call, concurrency=1),
    "counter_stream": counter_stream,
    "window_stream": window_stream,
    "task3": partial(task3, concurrency=CONCURRENCY),
    "task3_latency": partial(task3, concurrency=1),
    "saga": saga,
    "fanout": fanout,
}


def cancel_on_sigterm() -> None:
    """So that the servers, which are in sessions of their own, are stopped too."""
    task = asyncio.current_task()
    assert task is not None
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)


async def benchmark(kind: type[Peer], home: Path, workload: str, seconds: float, knobs: dict[str, str]) -> Metrics:
    cancel_on_sigterm()
    async with AsyncExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="peer-")))
        peer = kind(home, data, knobs, stack)
        try:
            async with asyncio.timeout(WARMUP_SECONDS + seconds + GRACE_SECONDS):
                start = perf_counter()
                await peer.start()
                for key, amount in FIRST.items():
                    expect("first result", await peer.add(key, amount), amount)
                cold_start = round(perf_counter() - start, 2)
                idle = memory(peer, "pss")
                metrics = await WORKLOADS[workload](peer, seconds)
        except Exception:
            for log in data.glob("*.log"):
                print(f"--- {log.name}\n{log.read_text()[-3000:]}", file=sys.stderr)
            raise
        if "cpu_cores" in metrics and "ops_per_s" in metrics:
            busy_cores = sum(cores for role, cores in metrics["cpu_cores"].items() if role != "steal")
            metrics["cpu_us_per_op"] = round(1e6 * busy_cores / metrics["ops_per_s"], 2)
        return {
            "peer": kind.__name__.lower(),
            "workload": workload,
            **metrics,
            "cold_start_s": cold_start,
            "idle_pss_mib": idle,
            "pss_mib": memory(peer, "pss"),
            "rss_mib": memory(peer, "rss"),
            "knobs": knobs,
        }


def memory(peer: Peer, field: str) -> dict[str, int]:
    sums = peer.usage(lambda process: getattr(process.memory_full_info(), field))
    return {role: round(size / 2**20) for role, size in sums.items()}


def arguments(name: str, workloads: Iterable[str], defaults: dict[str, str]) -> tuple[Path, str, float, dict[str, str]]:
    """Parse the command line into home, workload, seconds and knobs."""
    parser = argparse.ArgumentParser(description=f"Benchmark {name}; prints one JSON line.")
    parser.add_argument("--home", type=Path, required=True, help="directory given to ./setup")
    parser.add_argument("--workload", choices=list(workloads), required=True)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--knob", action="append", default=[], metavar="NAME=VALUE", help=str(defaults))
    args = parser.parse_args()
    knobs = dict(defaults)
    for knob in args.knob:
        key, _, value = knob.partition("=")
        if key not in knobs or not value:
            parser.error(f"bad knob {knob!r}; defaults are {defaults}")
        knobs[key] = value
    if args.seconds <= 0:
        parser.error("--seconds must be positive")
    return args.home.resolve(), args.workload, args.seconds, knobs


def main(kind: type[Peer]) -> None:
    print(json.dumps(uvloop.run(benchmark(kind, *arguments(kind.__name__, WORKLOADS, kind.defaults)))))
