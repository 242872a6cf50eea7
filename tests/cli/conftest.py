import json

import pytest

APP = """
import os
import time
from dataclasses import dataclass
from datetime import datetime

from tasuki import App, Ctx, NonRetryable, Relay, Remote, State, Tasklet, change


class Total(State):
    total: int = 0

    @change
    def add(self, n: int) -> None:
        self.total += n


@dataclass
class Item:
    n: int
    note: str | None = None


class Sum(Tasklet, name="sum"):
    def run(self, input: Item, state: Total, ctx: Ctx) -> None:
        if input.n < 0:
            raise NonRetryable(f"negative: {input.note}")
        if input.note == "noisy":
            print("from Python")
            os.write(1, b"from C\\n")
        while input.note == "wait" and not os.path.exists("go"):
            time.sleep(0.01)
        state.add(input.n)
        ctx.emit(state.total)


class Holding(Sum, on_failure="hold"):
    pass


@dataclass
class Event:
    at: datetime
    until: datetime | None


class Hours(Tasklet, name="hours"):
    def run(self, input: Event, state: None, ctx: Ctx) -> None:
        ctx.emit([input.at.month, input.at.hour, input.until and input.until.day])


class Echo(Tasklet, name="echo"):
    def run(self, input, state, ctx):
        ctx.emit(input)


app = App(Relay.flow("sums", Sum()))
many = App(Relay.flow("sums", Sum()), Relay.flow("hours", Hours()), Relay.flow("echo", Echo()))
holding = App(Relay.flow("sums", Holding()))
partial = App(Relay.flow("sums", Sum(), Remote("elsewhere")))
"""


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current directory, with the apps above in sums.py."""
    (tmp_path / "sums.py").write_text(APP)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def write(workspace):
    """Writes a file of inputs for the relay "sums"; a number stands for an item. Returns its name."""

    def write(*items, name="in.jsonl"):
        lines = (json.dumps({"n": item} if isinstance(item, int) else item) + "\n" for item in items)
        (workspace / name).write_text("".join(lines))
        return name

    return write
