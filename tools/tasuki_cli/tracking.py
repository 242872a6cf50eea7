"""Follows one load of `tasuki run` to its end: prints its outputs, watches for trouble, and sums it up."""

import asyncio
import signal
import time
from contextlib import closing
from typing import BinaryIO

import msgspec

from tasuki import Client
from tasuki.client.operations import Operations
from tasuki_cli import casualties, loads, terminal
from tasuki_cli.aftermath import Aftermath
from tasuki_cli.progress import Bar
from tasuki_cli.retries import RetryWatch
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2

POLL_SECONDS = 0.05
TIMER_ROUNDS = 64


class TrackedLoad:
    def __init__(
        self, relay: str, file: loads.File, output: str | None, stdout: BinaryIO, *, keep_going: bool, final: bool
    ) -> None:
        self._relay, self._file, self._output, self._stdout = relay, file, output, stdout
        self._keep_going, self._final = keep_going, final
        self._started, self._started_ms = time.monotonic(), time.time_ns() // 1_000_000
        self._tally = loads.Tally()
        self._offsets: dict[str, int] = {}
        self._last_dead_letter = 0
        self._printed = self._dead_letters = 0
        self._earlier_dead_letters = self._settled_before = 0
        self._stopped = self._interrupted = False
        # Of a steps relay: the runs that had been undone before this load, and those that it has seen undone.
        self._undone_before = self._undone = 0
        self._stuck_before: set[str] = set()
        self._file_error: TasukiError | None = None
        self._notes: list[str] = []

    async def mark(self, client: Client) -> None:
        operations = client.operations
        self._aftermath, self._retries = Aftermath(client, self._relay), RetryWatch(client)
        await self._aftermath.mark()
        try:
            status = await operations.describe(self._relay)
        except TasukiError as error:
            if error.code != "relay.not_found":
                raise
            return
        self._offsets = {output.name: output.end for output in status.outputs}
        self._last_dead_letter = status.last_dead_letter
        self._undone_before = status.runs.compensated + status.runs.stuck
        if status.runs.stuck:
            self._stuck_before = await casualties.stuck_ids(operations, self._relay)
        self._earlier_dead_letters = sum(node.dead_letters for node in status.nodes)
        self._settled_before = status.nodes[0].settled + status.nodes[0].backlog

    def interrupt(self) -> None:
        self._interrupted = True

    async def run(self, operations: Operations) -> None:
        status = await operations.describe(self._relay)
        names = [output.name for output in status.relay.outputs]
        if self._output and self._output not in names:
            message = f"choose one of the relay's outputs with --output: {', '.join(names) or 'it has none'}."
            raise TasukiError("output.not_found", message)
        sending = asyncio.create_task(self._send(operations))
        try:
            with closing(Bar(self._file.name, enabled=not self._stdout.isatty())) as bar:
                # The last look comes after the end, which may have been an obstacle.
                is_over = False
                while not (self._stopped or self._interrupted or is_over):
                    await asyncio.wait([sending], timeout=POLL_SECONDS)
                    is_over = sending.done()
                    status = await self._catch_up(operations)
                    self._stop_if_stuck(status)
                    await self._retries.look()
                    self._show_progress(bar, status)
            if sending.done():
                sending.result()
        finally:
            sending.cancel()
            await asyncio.wait([sending])

    async def finish(self, operations: Operations) -> None:
        status = await self._catch_up(operations)
        for node in status.nodes:
            if node.unconsumed:
                values = terminal.count(node.unconsumed, "value")
                self._notes.append(f"{node.name} has emitted {values} on ports that nothing consumes")
            if node.timers:
                is_open = node.HasField("latest_event_timer_ms") and not self._final
                advice = "; --final ends event time" if is_open else ""
                self._notes.append(f"{node.name} has {terminal.count(node.timers, 'timer')} that did not fire{advice}")
        await self._report_runs(operations, status)
        self._notes += await self._aftermath.report()
        if self._earlier_dead_letters:
            self._notes.append(f"still kept from before: {terminal.count(self._earlier_dead_letters, 'dead letter')}")
        if self._interrupted:
            self._notes.append("interrupted")

    async def _report_runs(self, operations: Operations, status: admin_pb2.DescribeRelayResponse) -> None:
        """A saga that is undone has not failed to run, so the load goes on. But it leaves no output, so it is shown."""
        self._undone = status.runs.compensated + status.runs.stuck - self._undone_before
        if self._undone:
            for text in await casualties.undone_runs(operations, self._relay, self._started_ms, self._stuck_before):
                terminal.say(text)
            newly_stuck = status.runs.stuck - len(self._stuck_before)
            stuck = f", {newly_stuck:,} stuck" if newly_stuck else ""
            self._notes.append(f"{terminal.count(self._undone, 'run')} did not complete{stuck}")
        if self._stuck_before:
            self._notes.append(f"still kept from before: {terminal.count(len(self._stuck_before), 'stuck run')}")

    async def _catch_up(self, operations: Operations) -> admin_pb2.DescribeRelayResponse:
        status = await operations.describe(self._relay)
        for output in status.relay.outputs:
            if self._output in (None, "", output.name):
                await self._print(operations, output.name)
        await self._show_dead_letters(operations, status)
        return status

    def _show_progress(self, bar: Bar, status: admin_pb2.DescribeRelayResponse) -> None:
        """Reading runs far ahead of a slow handler, so the bar counts what has been run."""
        first, *rest = status.nodes
        done = max(0, first.settled - self._settled_before - sum(node.backlog for node in rest))
        read = self._tally.fraction
        bar.update(read and read * done / max(self._tally.sent, 1), done)

    async def _send(self, operations: Operations) -> None:
        try:
            await loads.load(operations, self._relay, self._file, self._tally)
        except TasukiError as error:
            if not self._tally.sent:
                raise
            self._file_error = error
        await operations.drain(self._relay)
        if self._final and not self._file_error:
            await self._end_event_time(operations)
        stalls = await self._aftermath.settle()
        self._notes += stalls
        self._stopped |= bool(stalls)

    async def _end_event_time(self, operations: Operations) -> None:
        """Timers may set timers, and one that always does would never let the watermark reach infinity."""
        for _ in range(TIMER_ROUNDS):
            nodes = (await operations.describe(self._relay)).nodes
            pending = [node.latest_event_timer_ms for node in nodes if node.HasField("latest_event_timer_ms")]
            if not pending:
                return
            await operations.advance(self._relay, max(pending))
            await operations.drain(self._relay)

    async def _print(self, operations: Operations, output: str) -> None:
        async for page in operations.read((self._relay, output, ""), self._offsets.get(output), False, msgspec.Raw):
            if page:
                terminal.write_json_lines(self._stdout, (bytes(record.value) for record in page))
                self._offsets[output] = page[-1].offset + 1
                self._printed += len(page)

    async def _show_dead_letters(self, operations: Operations, status: admin_pb2.DescribeRelayResponse) -> None:
        if status.last_dead_letter == self._last_dead_letter:
            return
        async for page in operations.dead_letters(self._relay, self._last_dead_letter):
            for letter in page:
                self._last_dead_letter = letter.id
                self._dead_letters += 1
                if self._dead_letters <= (casualties.SHOWN if self._keep_going else 1):
                    terminal.say(casualties.dead_letter(letter))
        if not (self._keep_going or self._stopped):
            self._stopped = True
            self._notes.append("stopped at the first dead letter; --keep-going runs the rest")

    def _stop_if_stuck(self, status: admin_pb2.DescribeRelayResponse) -> None:
        if obstacles := casualties.obstacles(status):
            self._notes += obstacles
            self._stopped = True

    def summarize(self) -> int:
        counts = (self._tally.sent, "input"), (self._printed, "output"), (self._dead_letters, "dead letter")
        summary = ", ".join(terminal.count(*pair) for pair in counts)
        for line in *self._notes, f"{self._relay}: {summary} in {time.monotonic() - self._started:.2f} s":
            terminal.say(line)
        if self._file_error:
            raise self._file_error
        if self._interrupted:
            return 128 + signal.SIGINT
        return int(self._stopped or self._dead_letters > 0 or self._undone > 0 or self._aftermath.has_failed)
