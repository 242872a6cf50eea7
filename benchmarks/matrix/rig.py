"""A controller and a host, with a stopwatch, and a client that prepares and checks what is not being timed."""

import asyncio
import itertools
import os
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

from bench_tasuki import Tasuki
from harness import cpu_seconds
from matrix.inputs import Value


class Rig(Tasuki):
    def __init__(self, tree: Path, data: Path, stack: AsyncExitStack) -> None:
        super().__init__(tree, data, self.defaults | {"via": "http"}, stack)
        self.tree = tree
        # Bytecode is kept, as it is in an installed package, or every command would compile itself.
        self.environment = {"PYTHONPATH": os.environ["PYTHONPATH"], "PYTHONDONTWRITEBYTECODE": ""}
        # Since it was last cleared: `wall` seconds, and CPU seconds by role.
        self.spent: Counter[str] = Counter()
        self._numbers = itertools.count()
        self._prepared: dict[object, Any] = {}

    def spawn(self, role: str, *argv: object, **options: Any) -> None:
        super().spawn(role, *argv, env=self.environment)

    def start_host(self, *flags: str) -> None:
        self.spawn("worker", sys.executable, "-m", "tasuki_cli", "host", "matrix.app", "--controller", self.address)

    @contextmanager
    def timed(self) -> Iterator[None]:
        self.spent.subtract(self.usage(cpu_seconds))
        start = perf_counter()
        yield
        self.spent["wall"] += perf_counter() - start
        self.spent.update(self.usage(cpu_seconds))

    async def fresh(self, relay: str, sent: list[Value] | None = None) -> str:
        """A new instance of the relay, in which these inputs have settled."""
        name = f"{relay}-{next(self._numbers)}"
        await self.client.create_relay(relay, instance=name)
        await self.client.send_many(name, sent or [])
        await self.client.drain(name)
        return name

    async def once(self, key: object, prepare: Callable[[], Awaitable[Any]]) -> Any:
        if key not in self._prepared:
            self._prepared[key] = await prepare()
        return self._prepared[key]

    async def stored(self, relay: str) -> dict[str, int]:
        """Every key's total."""
        states = {cell.key: cell.state async for cell in self.client.cells(relay, "last")}
        return {key: state["total"] for key, state in (states[None]["entries"] if None in states else states).items()}

    async def count(self, kind: str, status: str) -> int:
        return (await self.client.admin.kinds())[kind].tasks[status]

    async def until(self, kind: str, status: str, count: int) -> None:
        while await self.count(kind, status) < count:
            await asyncio.sleep(0.01)

    async def listeners(self, count: int) -> list[str]:
        """The ids of that many new tasks, each waiting for a signal."""
        before = await self.count("listener", "waiting")
        ids = await asyncio.gather(*(self.client.start("listener") for _ in range(count)))
        await self.until("listener", "waiting", before + count)
        return list(map(str, ids))

    async def results(self, ids: list[str]) -> list[Value]:
        return [outcome.unwrap() for outcome in await asyncio.gather(*map(self.client.wait, ids))]
