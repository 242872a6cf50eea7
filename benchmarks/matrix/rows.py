"""What the matrix has in it. The rows of a section share a controller and a host."""

from dataclasses import replace

from matrix import features
from matrix.features import Row

ASYNC, CLI = ("async",), ("cli",)
SIZES = {"10 kB": 10_000, "1 MB": 1_000_000}

STREAM = Row("flow, streamed", features.stream, "send_many", "counter", 60_000)
CALLS = Row("flow, calls", features.calls, "call", "counter", 3000)
SAGAS = Row("sagas, run", features.runs, "run", "saga", 1500)
TASKS = Row("tasks", features.tasks, "execute", "echo", 2000)
READ = Row("read outputs", features.read, "read", "counter", 100_000)
SEND_CSV = Row("send CSV", features.send_file, "send_many", "counter", 100_000, format="csv", only=CLI)
RUN_CSV = replace(SEND_CSV, label="run CSV", feature=features.run_file)
TABLE = replace(STREAM, target="table", count=30_000, keys=30_000, only=ASYNC)

FLOWS = [
    STREAM,
    Row("flow, single sends", features.sends, "send", "counter", 3000),
    CALLS,
    replace(STREAM, label="three stages, streamed", target="graph", count=30_000),
    replace(CALLS, label="three stages, calls", target="graph", count=2000),
    replace(STREAM, label="cells_for, streamed", target="routed"),
    replace(CALLS, label="cells_for, calls", target="routed"),
    Row("windows", features.windows, "in_order", "windows", 60_000),
    Row("timers, set and fired", features.timers, "send_many", "timers", 10_000),
    Row("redrive", features.redrive, "redrive", "flaky", 5000),
    Row("restore Cells of 10 changes", features.restore, "send_many", "counter", 5000, keys=5000, earlier=50_000),
]
DURABLE = [
    SAGAS,
    Row("sagas, streamed", features.streamed_runs, "send_many", "saga", 4000),
    TASKS,
    Row("signals", features.signals, "signal", "listener", 2000),
    Row("bridge, Cell starts task", features.started_tasks, "send_many", "starter", 3000),
    replace(TASKS, label="bridge, task calls Cell", target="asker", count=1500),
]
LISTS = [
    READ,
    Row("list states", features.list_keys, "cells", "counter", 20_000, keys=20_000),
    Row("list Cells", features.list_keys, "admin.cells", "counter", 20_000, keys=20_000),
    Row("list dead letters", features.list_keys, "dead_letters", "broken", 10_000),
    Row("list runs", features.list_runs, "admin.runs", "saga", 10_000),
    Row("list tasks", features.list_tasks, "admin.tasks", "listener", 10_000),
]
FILES = [
    replace(SEND_CSV, label="send JSON Lines", format="jsonl"),
    replace(SEND_CSV, label="send JSON", format="json"),
    SEND_CSV,
    replace(SEND_CSV, label="send JSON Lines from a pipe", format="pipe"),
    replace(SEND_CSV, label="send JSON Lines with dates", format="jsonl", target="sales", count=50_000),
    replace(SEND_CSV, label="send CSV with dates", target="sales", count=50_000),
    replace(RUN_CSV, label="run JSON Lines", format="jsonl"),
    RUN_CSV,
    replace(RUN_CSV, label="run one row", count=1),
]
SHAPES = [
    *(
        replace(row, label=f"{row.label}, {name}", only=ASYNC, **change)
        for row in (STREAM, CALLS)
        for name, change in {
            "msgspec": {},
            "dataclass": {"target": "dataclass"},
            "TypedDict": {"target": "typeddict"},
            "Pydantic": {"target": "pydantic"},
            "one key": {"keys": 1},
            "all keys new": {"keys": row.count},
        }.items()
    ),
    replace(TABLE, label="dict state, growing"),
    replace(TABLE, label="dict state, streamed", earlier=TABLE.keys),
    replace(CALLS, label="dict state, calls", target="table", keys=TABLE.keys, earlier=TABLE.keys, only=ASYNC),
    replace(TABLE, label="dict state, restored", feature=features.restore, count=1, earlier=TABLE.keys),
]
WAITING = [
    replace(row, label=f"{row.label}, {style}", target=prefix + suffix, count=count, in_flight=500, only=ASYNC)
    for row, suffix, count in ((CALLS, "", 10_000), (SAGAS, "_saga", 3000), (TASKS, "_task", 6000))
    for style, prefix in {"async def": "awaiting", "def": "blocking"}.items()
]


def _sized(name: str, size: int) -> list[Row]:
    """About 40 MB of each row's values."""
    rows = STREAM, CALLS, READ, SAGAS, TASKS, replace(SEND_CSV, label="send JSON", format="json"), SEND_CSV, RUN_CSV
    sized = [
        replace(row, label=f"{row.label}, {name}", size=size, count=min(row.count, 40_000_000 // size)) for row in rows
    ]
    # Linux takes no argument past 128 KiB.
    return [
        replace(row, only=tuple(name for name in row.only if name != "cli"))
        if size > 2**17 and row.method in features.SINGLE_REQUESTS
        else row
        for row in sized
    ]


def _tenfold(row: Row) -> Row:
    keys = row.keys * 10 if row.keys == row.count else row.keys
    return replace(row, count=row.count * 10, earlier=row.earlier * 10, keys=keys, only=row.only[:1])


SECTIONS = {
    "flows": FLOWS,
    "durable": DURABLE,
    "lists": LISTS,
    "files": FILES,
    "shapes": SHAPES,
    "waiting": WAITING,
    **{f"values of {name}": _sized(name, size) for name, size in SIZES.items()},
}
LARGE_SECTIONS = {
    "tenfold flows": [*map(_tenfold, FLOWS)],
    "tenfold durable": [*map(_tenfold, DURABLE)],
    "tenfold lists": [*map(_tenfold, LISTS)],
    "tenfold files": [*map(_tenfold, [*FILES[:3], RUN_CSV])],
    "tenfold shapes": [*map(_tenfold, SHAPES[-4:-1])],
    "a million keys": [replace(STREAM, count=1_000_000, keys=1_000_000, only=ASYNC)],
}
