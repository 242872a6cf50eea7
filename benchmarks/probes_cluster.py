"""Tasuki alone: two controllers on one PostgreSQL."""

import asyncio
import itertools
import shutil
import signal
import subprocess
import sys
from time import perf_counter
from typing import ClassVar

import asyncpg

import harness
from bench_tasuki import Tasuki
from harness import FIRST, HOST, INPUTS, Metrics, expect, free_ports
from tasuki import Client


class Pair(Tasuki):
    defaults: ClassVar = Tasuki.defaults | {"shards": "1"}

    async def start(self) -> None:
        self.relay, self.http_address = self.knobs["relay"], "off"
        self.instances, self.turns = [self.relay], itertools.repeat(self.relay)
        self.url = await self.start_database()
        addresses = [f"{HOST}:{port}" for port in free_ports(2)]
        self.address, self.controllers = ",".join(addresses), dict[str, subprocess.Popen[bytes]]()
        for address in addresses:
            self.start_member(address)
        self.start_host()
        self.client = await self.stack.enter_async_context(Client(self.address))
        await self.ready(lambda: self.client.drain(self.relay))

    def start_member(self, address: str) -> None:
        flags = "--data", address, "--listen", address, "--http", "off", "--log", self.url
        self.spawn("server", sys.executable, "-m", "tasuki_cli", "controller", *flags)
        self.controllers[address] = self.processes[-1][1]


async def failover(peer: Pair, seconds: float) -> Metrics:
    """Under 64 calls at once, the longest that any waits when the owner is killed and wiped, frozen, or stopped."""
    longest, added, going = 0.0, dict(FIRST), True

    async def lane(key: str) -> None:
        nonlocal longest
        while going:
            start, added[key] = perf_counter(), added.get(key, 0) + 1
            expect("total", await peer.add(key, 1), added[key])
            longest = max(longest, perf_counter() - start)

    waits: Metrics = {}
    async with asyncio.TaskGroup() as lanes:
        for number in range(64):
            lanes.create_task(lane(f"lane{number}"))
        for fault in [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM] * 3:
            await asyncio.sleep(2)
            owner, longest = (await peer.client.admin.cluster()).shards[0].owner, 0
            (process := peer.controllers[owner]).send_signal(fault)
            await asyncio.sleep(0.5)
            # Until the last lane is going again.
            before = dict(added)
            while any(added[key] == before[key] for key in added if key not in FIRST):
                await asyncio.sleep(0.05)
            if fault == signal.SIGSTOP:
                process.send_signal(signal.SIGCONT)
            else:
                await asyncio.to_thread(process.wait)
                peer.processes.remove(("server", process))
                if fault == signal.SIGKILL:
                    shutil.rmtree(peer.data / owner)
                peer.start_member(owner)
            await asyncio.sleep(0.5)
            waits.setdefault(f"{fault.name}_s", []).append(round(longest, 2))
        going = False
    expect("stored totals", await peer.totals(), added)
    return waits


async def log_size(peer: Pair, seconds: float) -> Metrics:
    """The size of Tasuki's tables under a steady stream, with outputs kept for 2 s. Give it --seconds 60."""
    peer.use("brief")
    database, sizes, sent = await asyncpg.connect(peer.url), [], 0
    peer.stack.push_async_callback(database.close)
    size = "SELECT pg_total_relation_size('tasuki.entries') + pg_total_relation_size('tasuki.chunks')"
    for _ in range(10):
        end = perf_counter() + seconds / 10
        while perf_counter() < end:
            await peer.send(INPUTS)
            sent += len(INPUTS)
        sizes.append(await database.fetchval(size) >> 20)
    expect("sum", sum((await peer.totals()).values()), sent // len(INPUTS) * sum(amount for _, amount in INPUTS))
    logged = await database.fetchval("SELECT bytes FROM tasuki.shards")
    return {"inputs": sent, "logged_mib": logged >> 20, "tables_mib": sizes}


if __name__ == "__main__":
    harness.WORKLOADS.clear()
    harness.WORKLOADS.update({"failover": failover, "log_size": log_size})
    harness.main(Pair)
