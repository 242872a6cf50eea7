"""One Cell that only grows. ARCHIVE_EDITION picks the code: "1", "2" (migrated) or "renamed" (not migrated)."""

import os

from tasuki import App, Ctx, Relay, State, Tasklet, change
from tasuki_proto import limits

EDITION = os.environ.get("ARCHIVE_EDITION", "1")
OPTIONS = {"name": "archive", "compact_after_bytes": int(os.environ.get("ARCHIVE_COMPACT_BYTES", 8 * limits.MIB))}
limits.SNAPSHOT_BYTES = int(os.environ.get("ARCHIVE_SNAPSHOT_BYTES", limits.SNAPSHOT_BYTES))


class Lines(State):
    lines: list[str] = []

    @change
    def added(self, line: str) -> None:
        self.lines.append(line)


class Rows(State):
    rows: list[str] = []

    @change
    def added(self, row: str) -> None:
        self.rows.append(row)


def file(state, kept, input, ctx):
    """A number adds a line of 1,000 bytes, text adds itself, and null asks for the start of each line."""
    if input is None:
        ctx.emit([line[:10].strip() for line in kept])
    else:
        state.added(input if isinstance(input, str) else f"{input:<1000}")


class First(Tasklet, **OPTIONS):
    def run(self, input: int | str | None, state: Lines, ctx: Ctx) -> None:
        file(state, state.lines, input, ctx)


class Renamed(Tasklet, **OPTIONS):
    def run(self, input: int | str | None, state: Rows, ctx: Ctx) -> None:
        file(state, state.rows, input, ctx)


class Second(Renamed, schema_version=2, min_readable_schema_version=1):
    def migrate_state(self, version, data):
        return {"rows": [f"s{version}:{line}" for line in data["lines"]]}

    def migrate_change(self, version, change):
        return {"name": "added", "args": {"row": f"c{version}:{change['args']['line']}"}}


app = App(Relay.flow("archive", {"1": First, "2": Second, "renamed": Renamed}[EDITION]()))
