"""A progress bar on stderr, shown only on a terminal and only once a load has lasted a moment."""

import sys
import time
from typing import TYPE_CHECKING

from tasuki_cli import terminal

if TYPE_CHECKING:
    from rich.progress import Progress

DELAY_SECONDS = 0.5


class Bar:
    def __init__(self, name: str, *, enabled: bool = True) -> None:
        self._name = "stdin" if name == "-" else name
        self._show_at = time.monotonic() + DELAY_SECONDS if enabled and sys.stderr.isatty() else float("inf")
        self._progress: Progress | None = None

    def update(self, fraction: float | None, inputs: int) -> None:
        """`fraction` is None when the end is not known."""
        if self._progress is None and time.monotonic() >= self._show_at:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

            name, count = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[inputs]:,} inputs")
            columns = name, BarColumn(), TaskProgressColumn(), count, TimeRemainingColumn()
            self._progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._progress.add_task(terminal.as_text(self._name), total=None, inputs=0)
            self._progress.start()
        if self._progress:
            total = None if fraction is None else 1
            self._progress.update(self._progress.task_ids[0], total=total, completed=fraction, inputs=inputs)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()
