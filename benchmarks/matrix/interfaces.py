"""The ways in. Each times only its own part of a verb, and answers with JSON data in the shape of Python's results."""

import asyncio
import math
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path
from typing import Any, ClassVar

import msgspec
from msgspec.json import decode, encode

from harness import CONCURRENCY, drive
from matrix import inputs
from matrix.inputs import Value
from matrix.rig import Rig
from tasuki import SyncClient

# The positional arguments of one use of a client's method.
Arguments = tuple[Any, ...]


class Interface(ABC):
    # Of a row's count of single requests, how many this one makes, so that all take about as long.
    share: ClassVar[float] = 1
    lacks: ClassVar[set[str]] = set()

    def __init__(self, rig: Rig) -> None:
        self.rig, self.in_flight = rig, CONCURRENCY

    @abstractmethod
    async def send_many(self, relay: str, values: list[Value]) -> None: ...

    @abstractmethod
    async def each(self, method: str, requests: list[Arguments]) -> list[Any]:
        """The answers to `send`, `call`, `run`, `execute`, `signal` or `redrive`, with as many in flight as it has."""

    @abstractmethod
    async def items(self, method: str, *arguments: str) -> list[Any]:
        """All that `read`, `cells`, `dead_letters` or one of the admin's lists gives."""

    async def _in_flight(self, ask: Callable[..., Awaitable[Any]], requests: list[Arguments]) -> list[Any]:
        answers = [None] * len(requests)

        async def one(i: int) -> None:
            answers[i] = await ask(*requests[i])

        with self.rig.timed():
            await drive(one, iter(range(len(requests))), self.in_flight, math.inf)
        return answers


def _data(results: list[Any]) -> list[Any]:
    return msgspec.to_builtins(results, enc_hook=str)


class Async(Interface):
    async def send_many(self, relay: str, values: list[Value]) -> None:
        with self.rig.timed():
            await self.rig.client.send_many(relay, values)

    async def each(self, method: str, requests: list[Arguments]) -> list[Any]:
        return _data(await self._in_flight(getattr(self.rig.client, method), requests))

    async def items(self, method: str, *arguments: str) -> list[Any]:
        with self.rig.timed():
            found = [item async for item in attrgetter(method)(self.rig.client)(*arguments)]
        return _data(found)


class Sync(Interface):
    share, threads = 1 / 20, 1

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        self.client = rig.stack.enter_context(SyncClient(rig.address))
        self.pool = ThreadPoolExecutor(self.threads)
        rig.stack.callback(self.pool.shutdown, wait=False)

    async def _shared(self, work: Callable[[list[Any]], Any], items: list[Any]) -> list[Any]:
        size, loop = math.ceil(len(items) / self.threads), asyncio.get_running_loop()
        shares = [items[start : start + size] for start in range(0, len(items), size)]
        with self.rig.timed():
            return await asyncio.gather(*(loop.run_in_executor(self.pool, work, share) for share in shares))

    async def send_many(self, relay: str, values: list[Value]) -> None:
        await self._shared(lambda share: self.client.send_many(relay, share), values)

    async def each(self, method: str, requests: list[Arguments]) -> list[Any]:
        ask = getattr(self.client, method)
        shares = await self._shared(lambda share: [ask(*arguments) for arguments in share], requests)
        return _data([answer for share in shares for answer in share])

    async def items(self, method: str, *arguments: str) -> list[Any]:
        [found] = await self._shared(lambda _: list(attrgetter(method)(self.client)(*arguments)), [None])
        return _data(found)


class Threads(Sync):
    share, threads = 1 / 2, CONCURRENCY
    # These are one request or one sequence, so there is nothing for threads to share.
    lacks = {"in_order", "redrive", "read", "cells", "dead_letters", "admin.cells", "admin.runs", "admin.tasks"}


class Command(Interface):
    """Every figure includes starting the command."""

    share, lacks = 0, {"send", "run", "cells"}
    _WORDS: ClassVar = {
        "call": "call",
        "execute": "task start --wait --json",
        "signal": "task signal --json",
        "redrive": "dead redrive --json",
        "read": "read",
        "dead_letters": "dead list --all --json",
        "admin.cells": "cell list --all --json",
        "admin.runs": "saga list --all --json",
        "admin.tasks": "task list --all --json",
    }

    async def command(self, *arguments: object, stdin: bytes = b"") -> list[Any]:
        argv = [sys.executable, "-m", "tasuki_cli", *map(str, arguments)]
        environment = os.environ | self.rig.environment | {"TASUKI_CONTROLLER": self.rig.address}
        with (path := self.rig.data / "stdout").open("wb") as stdout, self.rig.timed():
            done = await asyncio.to_thread(
                subprocess.run, argv, env=environment, input=stdin, stdout=stdout, stderr=subprocess.PIPE
            )
        if done.returncode:
            raise RuntimeError(f"exit status {done.returncode}: {done.stderr.decode()}")
        return msgspec.json.Decoder().decode_lines(path.read_bytes())

    async def send_many(self, relay: str, values: list[Value], format: str = "jsonl") -> None:
        if format == "pipe":
            await self.command("send", relay, "-", stdin=inputs.json_lines(values))
        else:
            await self.command("send", relay, inputs.write(self.rig.data / f"input.{format}", values))

    async def each(self, method: str, requests: list[Arguments]) -> list[Any]:
        answers = []
        for arguments in requests:
            words = (each if isinstance(each, str) else encode(each).decode() for each in arguments)
            lines = await self.command(*self._WORDS[method].split(), *words)
            answers.append(lines if method == "call" else lines[0])
        return answers

    async def items(self, method: str, *arguments: str) -> list[Any]:
        lines = await self.command(*self._WORDS[method].split(), *arguments)
        return [{"value": line} for line in lines] if method == "read" else lines


class Http(Interface):
    share, lacks = 1 / 2, {"cells"}
    _PATHS: ClassVar = {
        "send": "relays/{}/send",
        "call": "relays/{}/call",
        "run": "relays/{}/run",
        "execute": "kinds/{}/execute",
        "signal": "tasks/{}/signals/{}",
    }
    _LISTS: ClassVar = {
        "dead_letters": "ListDeadLetters",
        "admin.cells": "ListCells",
        "admin.runs": "ListRuns",
        "admin.tasks": "ListTasks",
    }

    async def _request(self, path: str, body: bytes | None = None, type: str = "application/json") -> bytes:
        url, verb = f"http://{self.rig.http_address}/v1/{path}", "POST" if body else "GET"
        async with self.rig.http.request(verb, url, data=body, headers={"Content-Type": type}) as reply:
            content = await reply.read()
        if not reply.ok:
            raise RuntimeError(f"{url}: {reply.status} {content[:300]!r}")
        return content

    async def send_many(self, relay: str, values: list[Value]) -> None:
        with self.rig.timed():
            await self._request(f"relays/{relay}/send", inputs.json_lines(values), "application/jsonl")

    async def each(self, method: str, requests: list[Arguments]) -> list[Any]:
        async def ask(*arguments: Any) -> Any:
            return decode(await self._request(self._PATHS[method].format(*arguments), encode(arguments[-1])))

        return await self._in_flight(self._redrive if method == "redrive" else ask, requests)

    async def _redrive(self, relay: str) -> None:
        request = {"relay": relay, "all": True}
        while (page := decode(await self._request("rpc/ResolveDeadLetters", encode(request))))["more"]:
            request |= {"after": page["last"], "through": page["through"]}

    async def items(self, method: str, *arguments: str) -> list[Any]:
        with self.rig.timed():
            if method == "read":
                events = await self._request(f"relays/{arguments[0]}/outputs/out?follow=false")
                return [decode(line[5:]) for line in events.splitlines() if line.startswith(b"data:")]
            request, found = dict(zip(("relay", "node"), arguments, strict=False)), []
            while True:
                page = decode(await self._request(f"rpc/{self._LISTS[method]}", encode(request)))
                found += page[method.removeprefix("admin.")]
                request["after"] = found[-1]["id"] if page.get("more") else page.get("next")
                if not request["after"]:
                    return found


class TypeScript(Interface):
    """`client.ts` does the work. It reads its orders before the clock starts, and answers after it stops."""

    lacks = {"admin.cells", "admin.runs", "admin.tasks"}

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        argv = ["node", "--import", "tsx", "client.ts", rig.tree / "dist/sdk/typescript/index.js", rig.address]
        self.node = subprocess.Popen(argv, cwd=Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        rig.processes.append(("client", self.node))
        rig.stack.enter_context(self.node)
        rig.stack.callback(self.node.kill)

    async def _say(self, line: bytes) -> bytes:
        self.node.stdin.write(line + b"\n")
        self.node.stdin.flush()
        return await asyncio.to_thread(self.node.stdout.readline)

    async def _order(self, method: str, requests: list[Arguments]) -> list[Any]:
        orders = self.rig.data / "orders.json"
        orders.write_bytes(encode({"method": method, "requests": requests, "inFlight": self.in_flight}))
        await self._say(os.fsencode(orders))
        with self.rig.timed():
            await self._say(b"go")
        return decode(await self._say(b"answer"))

    async def send_many(self, relay: str, values: list[Value]) -> None:
        await self._order("sendMany", [(relay, values)])

    async def each(self, method: str, requests: list[Arguments]) -> list[Any]:
        return await self._order(method, requests)

    async def items(self, method: str, *arguments: str) -> list[Any]:
        [found] = await self._order({"dead_letters": "deadLetters"}.get(method, method), [arguments])
        return found


INTERFACES: dict[str, type[Interface]] = {
    "async": Async,
    "sync1": Sync,
    "sync64": Threads,
    "cli": Command,
    "http": Http,
    "typescript": TypeScript,
}
