"""How a command answers: in JSON or for people, and a page at a time."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from tasuki_cli import terminal
from tasuki_cli.admin import screen
from tasuki_proto.errors import TasukiError
from tasuki_proto.quoting import shell_word

T = TypeVar("T")

# A long listing is laid out this many rows at a time, so that it starts at once and takes constant memory.
_ROWS = 1000


def as_json(*values: object) -> None:
    import msgspec

    terminal.write_json_lines(sys.stdout.buffer, map(msgspec.json.Encoder(enc_hook=_plain).encode, values))


def _plain(value: object) -> object:
    return vars(value) if isinstance(value, TasukiError) else str(value)


def show(json: bool, value: T, draw: Callable[[T], None]) -> None:
    (as_json if json else draw)(value)


def done(json: bool, message: str, **facts: object) -> None:
    if json:
        as_json(facts)
    else:
        screen.line(message)


@dataclass(frozen=True, slots=True)
class Pager:
    json: bool
    limit: int
    all: bool

    @property
    def size(self) -> int:
        """To ask the controller for. One more than is shown tells whether there are more."""
        return _ROWS if self.all else min(self.limit + 1, _ROWS)

    def show(
        self, items: Iterable[T], columns: Sequence[screen.Column[T]], place: Callable[[T], str], nothing: str
    ) -> None:
        """`place` gives what `--after` takes."""
        rest, last = iter(items), None
        wanted = rest if self.all else islice(rest, self.limit)
        while rows := list(islice(wanted, _ROWS)):
            if self.json:
                as_json(*rows)
            else:
                screen.table(columns, rows, heading=last is None)
            last = place(rows[-1])
        if last is None:
            terminal.say(nothing)
        elif next(rest, None) is not None:
            terminal.say(f"There are more: add --after {shell_word(last)} for the next, or --all.")
