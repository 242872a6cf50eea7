"""An app whose inputs say how to misbehave. The relays "def" and "async" differ only in their kind of handler.

Every attempt adds to its Cell's total first, so a total shows whether a failed attempt left anything behind.
Attempts are noted in a file, which outlives the host, and wait at gates, which are files too.
"""

import asyncio
import ctypes
import json
import os
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from tasuki import App, Ctx, Relay, Retry, State, SyncClient, Tasklet, change

DIRECTORY = Path(os.environ["JOBS_DIRECTORY"])
CROWD = 200
OPTIONS = {
    "key_by": "key",
    "timeout_seconds": float(os.environ.get("JOBS_TIMEOUT_SECONDS", 300)),
    "retry": Retry(int(os.environ.get("JOBS_ATTEMPTS", 3)), 0.01),
}

notes = os.open(DIRECTORY / "notes", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


@dataclass
class Job:
    key: str
    amount: int = 1
    do: str = ""
    gate: str = "gate"
    seconds: int = 0
    # Misbehave only on the first attempt.
    once: bool = False


class Total(State):
    total: int = 0

    @change
    def add(self, amount: int) -> None:
        self.total += amount


def note(event, job, ctx):
    entry = {"event": event, "key": job.key, "pid": os.getpid(), "attempt": ctx.attempt, "id": ctx.idempotency_key}
    os.write(notes, json.dumps(entry).encode() + b"\n")


def is_shut(job):
    return not (DIRECTORY / job.gate).exists()


def begin(job, state, ctx):
    """Does what is the same for both kinds of handler, and returns what is left to do."""
    state.add(job.amount)
    ctx.emit({"total": state.total, "attempt": ctx.attempt, "pid": os.getpid()})
    if not job.do:
        return ""
    note("start", job, ctx)
    action = "" if job.once and ctx.attempt > 1 else job.do
    match action:
        case "exit":
            os._exit(9)
        case "raise":
            # The last attempt waits at the gate.
            while ctx.attempt == OPTIONS["retry"].attempts and is_shut(job):
                time.sleep(0.02)
            raise ValueError("as asked")
        case "hold_gil":
            ctypes.PyDLL(None).sleep(job.seconds)
        case "block":
            while is_shut(job):
                time.sleep(0.02)
        case "fork":
            for _ in range(8):
                if not (pid := os.fork()):
                    time.sleep(0.02)
                    os._exit(0)
                ctx.emit(os.waitpid(pid, 0)[1])
        case "ask":
            with SyncClient(os.environ["JOBS_CONTROLLER"]) as client:
                ctx.emit(client.call("async", {"key": job.key, "amount": 10})[0])
    return action


class Plain(Tasklet, name="jobs", **OPTIONS):
    crowd = threading.Barrier(CROWD)

    def run(self, input: Job, state: Total, ctx: Ctx) -> None:
        action = begin(input, state, ctx)
        if action == "meet":
            self.crowd.wait()
            note("met", input, ctx)
        while action in ("wait", "meet") and is_shut(input):
            time.sleep(0.05)
        if action:
            note("cancelled" if ctx.cancelled else "end", input, ctx)


class Awaiting(Tasklet, name="jobs", **OPTIONS):
    crowd = asyncio.Barrier(CROWD)

    async def run(self, input: Job, state: Total, ctx: Ctx) -> None:
        action = begin(input, state, ctx)
        if action == "meet":
            await self.crowd.wait()
            note("met", input, ctx)
        try:
            while action in ("wait", "meet") and is_shut(input):
                await asyncio.sleep(0.05)
        except asyncio.CancelledError:
            note("cancelled", input, ctx)
            raise
        if action:
            note("end", input, ctx)


class Slow(Tasklet, name="jobs", key_by="key"):
    """Takes 10 ms for each input until the gate opens. It keeps the default timeout."""

    slow = True

    def run(self, input: Job, state: Total, ctx: Ctx) -> None:
        if self.slow:
            time.sleep(0.01)
            self.slow = self.slow and is_shut(input)
        if input.do:
            begin(input, state, ctx)
        else:
            state.add(input.amount)


app = App(Relay.flow("def", Plain()), Relay.flow("async", Awaiting()), Relay.flow("slow", Slow()))
