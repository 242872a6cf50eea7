"""The values that a row sends, and files of them."""

import base64
import csv
import random
from collections import Counter
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

Value = dict[str, Any]

# Random, so that compression on disk does not flatter large values.
_TEXT = base64.b32encode(random.Random(0).randbytes(2_000_000)).decode()
_OVERHEAD = len('{"key":"k123","amount":1,"time":12345,"text":""}')


@lru_cache(2)
def values(count: int, size: int, keys: int) -> list[Value]:
    """Each is about `size` bytes of JSON."""
    starts = (i * 7919 % (len(_TEXT) - size) for i in range(count))
    return [
        {"key": f"k{i % keys}", "amount": i % 7 + 1, "time": i, "text": _TEXT[start : start + size - _OVERHEAD]}
        for i, start in enumerate(starts)
    ]


def sale(value: Value) -> Value:
    i = value["time"]
    day = f"2024-{i % 12 + 1:02}-{i % 28 + 1:02}"
    at = f"{day}T{i % 24:02}:{i % 59:02}:{i % 60:02}Z"
    return value | {"price": i % 9973 + 0.25, "day": day, "at": at, "paid": i % 2 == 0}


def totals(sent: list[Value]) -> dict[str, int]:
    sums: Counter[str] = Counter()
    for value in sent:
        sums[value["key"]] += value["amount"]
    return dict(sums)


def json_lines(sent: list[Value]) -> bytes:
    return msgspec.json.Encoder().encode_lines(sent)


def write(path: Path, sent: list[Value]) -> Path:
    """In the format that the path's suffix names."""
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([sent[0], *(value.values() for value in sent)])
    else:
        path.write_bytes(json_lines(sent) if path.suffix == ".jsonl" else msgspec.json.encode(sent))
    return path
