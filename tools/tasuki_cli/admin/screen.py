"""Writes lines, fields and tables to stdout. Nothing is cut to fit, and users' text is never markup or control codes.

A pipe gets plain text with a row to a line. A terminal gets colour, and a layout that fits its width.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeVar

from tasuki_cli import terminal

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")
# Text with its style.
Span = tuple[str, str]
# A list takes a line for each item.
Fields = Mapping[str, str | int | list[str] | None]

_GAP = 2
# A last column of prose may wrap, down to this width.
_NARROWEST_PROSE = 24
_COLOURS = {
    "red": "blocked held stuck failed faulted orphaned no_host dead_letters backlog_full no_snapshot "
    "no_owner returned_letters",
    "yellow": "paused retrying unwinding compensated aborted draining slow mailbox_full rate_limit max_running "
    "leaving outbox",
    "green": "running completed active",
}
_STYLES = {word: colour for colour, words in _COLOURS.items() for word in words.split()}


@dataclass(frozen=True, slots=True)
class Column(Generic[T]):
    title: str
    read: Callable[[T], str | int | None]
    is_prose: bool = False
    is_minor: bool = False


def _console() -> "Console | None":
    if not sys.stdout.isatty():
        return None
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def status(word: str) -> Span:
    return word, _STYLES.get(word, "")


def line(*spans: str | Span) -> None:
    """The terminal wraps it, so that an id or a command can be copied whole."""
    styled = [(span, "") if isinstance(span, str) else span for span in spans]
    styled = [(terminal.as_line(text), style) for text, style in styled]
    if console := _console():
        from rich.text import Text

        console.print(Text.assemble(*styled), soft_wrap=True)
    else:
        print("".join(text for text, _ in styled), flush=True)


def _span(title: str, value: str | int | None) -> Span:
    text = f"{value:,}" if isinstance(value, int) else terminal.as_line(value or "-")
    return status(text) if title == "status" else (text, "")


def fields(values: Fields) -> None:
    """Those that are None or empty are left out."""
    shown = {name: value for name, value in values.items() if value or value == 0}
    width = max(map(len, shown), default=0) + _GAP
    for name, value in shown.items():
        for index, item in enumerate(value if isinstance(value, list) else [value]):
            line((("" if index else name).ljust(width), "bold"), "" if item == "" else _span(name, item))


def section(columns: Sequence[Column[T]], items: Iterable[T]) -> None:
    """A table below something else, if it has any rows."""
    if rows := list(items):
        line()
        table(columns, rows)


def table(columns: Sequence[Column[T]], items: Sequence[T], *, heading: bool = True) -> None:
    """Where it is too wide for the terminal, it loses its minor columns, or else each row becomes a block."""
    console = _console()
    if console is None:
        _Layout(columns, items, heading).print()
        return
    for chosen in columns, [column for column in columns if not column.is_minor]:
        if (layout := _Layout(chosen, items, heading)).narrowest <= console.width:
            layout.draw(console)
            return
    for index, item in enumerate(items):
        if index or not heading:
            line()
        fields({column.title: column.read(item) for column in columns})


class _Layout:
    def __init__(self, columns: Sequence[Column[T]], items: Sequence[T], heading: bool) -> None:
        from rich.cells import cell_len

        titles = [(column.title.upper(), "bold") for column in columns]
        rows = [[_span(column.title, column.read(item)) for column in columns] for item in items]
        self._rows = [titles] * heading + rows
        self._widths = [max(cell_len(text) for text, _ in cells) for cells in zip(titles, *rows, strict=True)]
        self._are_numbers = [isinstance(column.read(items[0]), int) for column in columns]
        *others, last = self._widths
        self._last_starts = sum(others) + _GAP * len(others)
        self.narrowest = self._last_starts + (min(last, _NARROWEST_PROSE) if columns[-1].is_prose else last)

    def print(self) -> None:
        from rich.cells import cell_len

        for row in self._rows:
            pads = [" " * (width - cell_len(text)) for (text, _), width in zip(row, self._widths, strict=True)]
            cells = zip(row, pads, self._are_numbers, strict=True)
            print((" " * _GAP).join(pad + text if right else text + pad for (text, _), pad, right in cells).rstrip())
        sys.stdout.flush()

    def draw(self, console: "Console") -> None:
        from rich.table import Table
        from rich.text import Text

        grid = Table.grid(padding=(0, _GAP, 0, 0))
        widths = [*self._widths[:-1], min(self._widths[-1], console.width - self._last_starts)]
        for width, is_number in zip(widths, self._are_numbers, strict=True):
            grid.add_column(width=width, justify="right" if is_number else "left", overflow="fold")
        for row in self._rows:
            grid.add_row(*(Text(text, style) for text, style in row))
        console.print(grid)
