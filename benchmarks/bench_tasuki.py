"""Tasuki: one controller and one host, driven through the public client. Run it with the project's own Python."""

import itertools
import socket
import sys
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

from harness import HOST, INPUTS, PERIOD, WINDOW_MS, Peer, free_ports, main
from tasuki import Client
from tasuki_proto.sharding import shard_of

ROOT = Path(__file__).resolve().parent.parent
HOSTS: dict[str, list[object]] = {
    "python": [sys.executable, "-m", "tasuki_cli", "host", "app_tasuki"],
    # As it is installed: run `npm run build` first.
    "typescript": ["node", ROOT / "dist/host/typescript/main.js", ROOT / "benchmarks/app_tasuki.ts"],
}


class Tasuki(Peer):
    defaults: ClassVar = {
        "batch": "4000",
        "sync_ms": "0",
        "hosts": "1",
        "host": "python",
        "relay": "counter",
        "windows": "sums",
        "task3": "task3",
        "saga": "saga",
        "via": "grpc",
        # Of a cluster on PostgreSQL. Zero is a controller with a store of its own.
        "shards": "0",
        # How many instances of the relay take turns at the stream's batches.
        "instances": "1",
        # The share of operations to trace.
        "traces": "off",
    }
    telemetry: dict[str, str] | None = None

    async def start(self) -> None:
        port, http_port = free_ports(2)
        self.address, self.relay = f"{HOST}:{port}", self.knobs["relay"]
        self.http_address = {"grpc": "off", "http": f"{HOST}:{http_port}"}[self.knobs["via"]]
        self.telemetry = None if self.knobs["traces"] == "off" else await self.start_receiver()
        self.shards = int(self.knobs["shards"])
        self.cluster = ["--log", await self.start_database(), "--shards", self.shards] if self.shards else []
        self.start_controller()
        for _ in range(int(self.knobs["hosts"])):
            self.start_host()
        self.client = await self.stack.enter_async_context(Client(self.address))
        await self.ready(lambda: self.client.drain(self.relay))
        self.use(self.relay, *await self.make_instances(int(self.knobs["instances"])))

    def use(self, *instances: str) -> None:
        """Calls go to the first, and a stream's batches to each in turn."""
        self.relay, self.instances, self.turns = instances[0], instances, itertools.cycle(instances)

    async def start_database(self) -> str:
        import asyncpg

        url = self.start_postgres(*free_ports(1), role="postgres")

        async def connect() -> None:
            await (await asyncpg.connect(url)).close()

        await self.ready(connect)
        return url

    async def make_instances(self, count: int) -> list[str]:
        """Named so that, with the first, they would have one each of that many shards."""
        names = {shard_of(name, count): name for name in (f"{self.relay}-{number}" for number in range(20 * count))}
        del names[shard_of(self.relay, count)]
        for name in names.values():
            await self.client.create_relay(self.relay, instance=name)
        return list(names.values())

    async def start_receiver(self) -> dict[str, str]:
        """Returns the variables that have a process export to it."""
        [port] = free_ports(1)
        self.spawn("receiver", sys.executable, "-m", "otlp_sink", f"{HOST}:{port}")

        async def connect() -> None:
            socket.create_connection((HOST, port)).close()

        await self.ready(connect)
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{HOST}:{port}",
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": self.knobs["traces"],
            # Or a short run would export little while it is timed.
            "OTEL_BSP_SCHEDULE_DELAY": "500",
        }

    def spawn(self, role: str, *argv: object, **options: Any) -> None:
        super().spawn(role, *argv, **{"env": self.telemetry} | options)

    def start_controller(self) -> None:
        delay = self.knobs["sync_ms"]
        command = ["slow_sync", delay] if float(delay) else ["tasuki_cli"]
        flags = "--data", "data", "--listen", self.address, "--http", self.http_address, *self.cluster
        self.spawn("server", sys.executable, "-m", *command, "controller", *flags)

    def start_host(self, *flags: str) -> None:
        self.spawn("worker", *HOSTS[self.knobs["host"]], "--controller", self.address, *flags)

    def kill(self, role: str) -> None:
        for entry in [entry for entry in self.processes if entry[0] == role]:
            entry[1].kill()
            entry[1].wait()
            self.processes.remove(entry)

    async def add(self, key: str, amount: int) -> int:
        input = {"key": key, "amount": amount}
        if self.http_address == "off":
            [total] = await self.client.call(self.relay, input)
        else:
            [total] = await self.post(f"http://{self.http_address}/v1/relays/{self.relay}/call", input)
        return int(total)

    async def send(self, inputs: list[tuple[str, int]]) -> None:
        await self.client.send_many(next(self.turns), ({"key": key, "amount": amount} for key, amount in inputs))

    async def sum_windows(self, times: range) -> dict[tuple[str, int], int]:
        relay = self.knobs["windows"]
        inputs = zip(times, itertools.islice(itertools.cycle(INPUTS), times.start % PERIOD, None), strict=False)
        await self.client.send_many(relay, ({"key": key, "amount": amount, "time": i} for i, (key, amount) in inputs))
        await self.client.advance(relay, times.stop + -times.stop % WINDOW_MS)
        await self.client.drain(relay)
        return {(r.key, r.value["start"]): r.value["value"] async for r in self.client.read(relay, reader="sums")}

    async def run(self, workflow: str, arg: int) -> Any:
        if workflow != "saga":
            return (await self.client.execute(self.knobs.get(workflow, workflow), arg)).unwrap()
        outcome = await self.client.run(self.knobs["saga"], (arg, "start"))
        return [step.outputs[0][1] for step in outcome.history]

    async def totals(self) -> dict[str, int]:
        totals: Counter[str] = Counter()
        for relay in self.instances:
            await self.client.drain(relay)
            totals.update({cell.key: cell.state["total"] async for cell in self.client.cells(relay, "counter")})
        return dict(totals)


if __name__ == "__main__":
    main(Tasuki)
