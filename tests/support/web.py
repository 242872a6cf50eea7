"""An app with one of everything, and an HTTP client for the embedded controller that serves it."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any

import aiohttp
from yarl import URL

from support.embedded import eventually
from tasuki import App, Ctx, Next, NonRetryable, Relay, RunningTask, State, Task, Tasklet, change, phase


class Total(State):
    total: int = 0

    @change
    def added(self, n: int) -> None:
        self.total += n


class Counter(Tasklet, name="counter", key_by="k"):
    async def run(self, input: dict, state: Total, ctx: Ctx) -> None:
        state.added(input.get("n", 1))
        for _ in range(input.get("emits", 1)):
            ctx.emit(state.total)


class Echo(Tasklet, name="echo"):
    async def run(self, input: Any, state: None, ctx: Ctx) -> None:
        if input == "fail":
            raise NonRetryable("as asked")
        ctx.emit(input)


class Signaller(Tasklet, name="signaller"):
    async def run(self, input: str, state: None, ctx: Ctx) -> None:
        ctx.signal(input, "go", [input])


@dataclass
class Begin: ...


@dataclass
class End: ...


class Same(Task[Any, Begin, Any], name="same"):
    def initial(self, input: Any) -> Begin:
        return Begin()

    @phase
    async def finish(self, task: RunningTask[Any, Begin]) -> Next:
        return Next.fail("as asked") if task.input == "fail" else Next.complete(task.input)


class Listener(Task[Any, Begin | End, Any], name="listener"):
    def initial(self, input: Any) -> Begin:
        return Begin()

    @phase
    async def listen(self, task: RunningTask[Any, Begin]) -> Next:
        return Next.receive(End(), ["go", "a/b"])

    @phase
    async def finish(self, task: RunningTask[Any, End]) -> Next:
        return Next.complete(task.signal.payload)


app = App(Relay.flow("counter", Counter()), Relay.flow("echo", Echo()), Relay.steps("saga", Echo()), Same(), Listener())


class Api:
    def __init__(self, embedded, http):
        self.embedded, self.http = embedded, http

    @property
    def origin(self):
        return f"http://{self.embedded.http_address}"

    @property
    def world(self):
        return self.embedded.controller.shell._core.world

    def open(self, method, path, key=None, headers=None, **options):
        """The path is sent as it is."""
        headers = (headers or {}) | ({} if key is None else {"Idempotency-Key": key})
        return self.http.request(method, URL(self.origin + path, encoded=True), headers=headers, **options)

    async def ask(self, method, path, **options):
        """The status and the JSON. Checks what must hold of every response."""
        async with self.open(method, path, **options) as response:
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            assert not any(name.lower().startswith("access-control") for name in response.headers)
            body = await response.json()
            assert response.ok or list(body) == ["code", "message"]
            return response.status, body

    async def get(self, path, **options):
        return await self.ask("GET", path, **options)

    async def post(self, path, value=..., **options):
        return await self.ask("POST", path, **({} if value is ... else {"data": json.dumps(value)}) | options)

    async def raw(self, request):
        """For what no client would send. Gives the head and the JSON."""
        reader, writer = await asyncio.open_connection(*self.embedded.http_address.split(":"))
        try:
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            length = int(head.split("Content-Length: ")[1].split()[0])
            return head, json.loads(await reader.readexactly(length))
        finally:
            writer.close()

    async def until(self, condition):
        async def probe():
            return condition()

        await eventually(probe)


def connect():
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))


def failure(answer):
    status, body = answer
    return status, body["code"]
