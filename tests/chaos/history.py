"""What clients did and what handlers saw. Each line is one write to a file, so it outlasts `kill -9`."""

import os
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

ACKNOWLEDGED, IN_DOUBT, REFUSED = "acknowledged", "in doubt", "refused"
NEVER = float("inf")

# Errors are recorded as their codes.
_encode = msgspec.json.Encoder(enc_hook=lambda value: str(getattr(value, "code", value))).encode


def wall_ms():
    return time.time_ns() // 1_000_000


def plain(value):
    return msgspec.json.decode(_encode(value))


@dataclass(slots=True)
class Op:
    """One request. Times are on the monotonic clock, which all processes share."""

    sender: int
    number: int
    invoked: float
    verb: str
    args: dict
    ended: float = NEVER
    status: str = IN_DOUBT
    result: Any = None

    @property
    def ok(self):
        return self.status == ACKNOWLEDGED

    def __str__(self):
        return f"{self.verb} (sender {self.sender}, op {self.number})"


def _append(path, line):
    with open(path, "ab", buffering=0) as file:
        file.write(_encode(line) + b"\n")


def _lines(path):
    """A process may have died in the middle of its last line."""
    with path.open("rb") as file:
        yield from (msgspec.json.decode(line) for line in file if line.endswith(b"\n"))


class Recorder:
    def __init__(self, directory, workload, sender):
        self._path, self._count = directory / f"{workload}-{sender}.history", 0

    def invoked(self, verb, args):
        self._count += 1
        _append(self._path, {"number": self._count, "invoked": time.monotonic(), "verb": verb, "args": args})
        return self._count

    def ended(self, number, status, result):
        _append(self._path, {"number": number, "ended": time.monotonic(), "status": status, "result": result})


def load(directory, workload, sender="*"):
    """In order of invocation. What has no recorded end is in doubt."""
    ops = defaultdict(dict)
    for path in directory.glob(f"{workload}-{sender}.history"):
        for line in _lines(path):
            ops[int(path.stem.rpartition("-")[2]), line["number"]] |= line
    return sorted((Op(sender, **fields) for (sender, _), fields in ops.items()), key=lambda op: op.invoked)


def witness(workload, work, key):
    """For handlers: notes an attempt at some work, whether or not it goes on to commit."""
    _append(Path(os.environ["CHAOS_HISTORY"], f"{workload}-{os.getpid()}.attempts"), [work, key])


def attempts(directory, workload):
    return [line for path in directory.glob(f"{workload}-*.attempts") for line in _lines(path)]
