"""Clients that look while the run goes on: they read outputs and states, and wait for drains."""

import msgspec

from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit.simulator.builds import executions_in
from tasuki_testkit.simulator.history import StateRead, require
from tasuki_testkit.simulator.system import System

_CURSOR = "reader"
_NO_FIT_HOST = "host.unavailable", "state.unreadable", "schema.too_old", "schema.too_new", "schema.migration_refused"


class Reader:
    def __init__(self, system: System) -> None:
        self._system, self._clock, self._history = system, system.clock, system.history
        self._random, self._client = system.random("reader"), system.client("reader")
        self._relay = system.scenario.relay
        # By output, the last position that the controller has confirmed.
        self._cursors = dict.fromkeys(system.scenario.outputs, 0)

    async def _pause(self) -> None:
        # Longer as the run goes on, so that a long tail is not all polling.
        await self._clock.sleep(self._random.random() * (self._system.scenario.storm_ms + self._clock.ms) / 4)

    async def place_cursors(self) -> None:
        """The first read places the cursor, without which records could be trimmed unseen."""
        for output in self._cursors:
            await self._read_page(output)

    async def read_to_the_end(self) -> None:
        for output in self._cursors:
            while await self._read_page(output):
                pass

    async def keep_reading(self, output: str) -> None:
        random = self._random
        while self._system.stormy:
            await self._read_page(output, wait=random.random() < 0.7)
            if random.random() < 0.3:
                await self._reread(output)
            await self._pause()

    async def _read_page(self, output: str, *, wait: bool = False) -> bool:
        """Read on from the cursor and move it. Returns whether there may be more."""
        request = pb.ReadRequest(relay=self._relay, output=output, reader=_CURSOR, wait=wait)
        page = await self._client.ask(request, 300 if wait else None)
        if page is None:
            return True
        require(page.start == self._cursors[output], "a reader resumes at its cursor", page, self._cursors)
        self._note_page(output, page)
        if page.values:
            offset = page.start + len(page.values)
            await self._client.ask(
                pb.MoveCursorRequest(relay=self._relay, output=output, reader=_CURSOR, offset=offset)
            )
            self._cursors[output] = offset
        return bool(self._cursors[output] < page.end)

    async def _reread(self, output: str) -> None:
        start = self._random.randint(0, self._cursors[output])
        try:
            page = await self._client.ask(pb.ReadRequest(relay=self._relay, output=output, start=start))
        except TasukiError as error:
            trimmable = self._system.scenario.retention_seconds is not None and start < self._cursors[output]
            require(error.code == "output.trimmed" and trimmable, "only what is old and passed is trimmed", error)
            self._history.counts["path: read of a trimmed offset"] += 1
        else:
            require(page.start == start, "a read never skips", start, page)
            self._note_page(output, page)

    def _note_page(self, output: str, page: pb.ReadResponse) -> None:
        seen = self._history.outputs[output]
        for index, (key, value) in enumerate(zip(page.keys, page.values, strict=True)):
            record, offset = (None if index in page.unkeyed else key, value), page.start + index
            require(seen.setdefault(offset, record) == record, "an output never changes", output, offset, record)
            self._history.witnessed.setdefault(msgspec.json.decode(value)["cause"], self._clock.step)

    async def read_final_states(self, node: str) -> None:
        while not await self._read_states(node):
            # A host that once failed to restore a Cell is not asked again.
            for host in self._system.hosts:
                host.drain(100)
            await self._clock.sleep(500)

    async def keep_inspecting(self) -> None:
        random, scenario = self._random, self._system.scenario
        while self._system.stormy:
            await self._pause()
            plan = random.choice(list(scenario.nodes.values()))
            key = f"k{random.randrange(scenario.keys)}" if plan.keyed else ""
            await self._read_states(plan.name, random.choice((key, None)), random.choice((None, None, None, 8)))

    async def _read_states(self, node: str, key: str | None = None, patience_ms: float | None = None) -> bool:
        """Returns whether there was an answer."""
        read = StateRead(self._clock.step, node, key, {})
        request = pb.ReadCellsRequest(relay=self._relay, node=node)
        if key is not None:
            request.key = key
        while True:
            try:
                page = await self._client.ask(request, patience_ms)
            except TasukiError as error:
                require(error.code in _NO_FIT_HOST, "a state can be read", error)
                return False
            if page is None:
                return False
            for cell_key, data in zip(page.keys, page.states, strict=True):
                require(cell_key not in read.states, "a listing has each Cell once", node, cell_key)
                read.states[cell_key] = executions = executions_in(msgspec.json.decode(data))
                for execution in executions:
                    self._history.witnessed.setdefault(execution, self._clock.step)
            if not page.more:
                self._history.state_reads.append(read)
                return True
            request.after = page.keys[-1]

    async def keep_draining(self) -> None:
        while self._system.stormy:
            await self._pause()
            await self.drain(self._random.choice((None, None, 30)))

    async def drain(self, patience_ms: float | None = None) -> None:
        asked_step = self._clock.step
        if await self._client.ask(pb.DrainRequest(relay=self._relay), patience_ms) is not None:
            self._history.drains.append((asked_step, self._clock.step))
