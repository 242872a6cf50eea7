"""The stamps of a node's inputs, as columns by seq.

On a path with event time every input has some, so they are kept as arrays, with no object for each input.
"""

from array import array
from collections.abc import Sequence
from itertools import repeat

from tasuki_controller.core.records import ALWAYS, Stamps

_DEFAULTS = 0, ALWAYS, 0, 0


def joined(earlier: Stamps | None, count: int, later: Stamps) -> Stamps:
    """Add to the stamps of `count` inputs those of the next ones."""
    stamps = earlier or Stamps([], [], [], [])
    for column, added, default in zip(stamps, later, _DEFAULTS, strict=True):
        if added:
            column += repeat(default, count - len(column))
            column += added
    return stamps


def picked(stamps: Stamps, indexes: Sequence[int]) -> Stamps:
    return Stamps(*(column and [column[index] for index in indexes] for column in stamps))


class Column:
    __slots__ = ("_default", "_first", "_values", "lent")

    def __init__(self, default: int) -> None:
        self._default, self._first, self._values = default, 0, array("q")
        self.lent: dict[int, int] = {}

    def __bool__(self) -> bool:
        return bool(self._values or self.lent)

    def __getitem__(self, seq: int) -> int:
        return self.of([seq])[0]

    def of(self, seqs: list[int]) -> list[int]:
        values, first, lent, default = self._values, self._first, self.lent, self._default
        end = first + len(values)
        return [values[seq - first] if first <= seq < end else lent.get(seq, default) for seq in seqs]

    def add(self, first_seq: int, values: list[int]) -> None:
        if not self._values:
            self._first = first_seq
        self._values.extend(repeat(self._default, first_seq - self._first - len(self._values)))
        self._values.fromlist(values)

    def trim(self, low_seq: int) -> None:
        self.lent.clear()
        # Not for every few, as it moves the rest.
        if 2 * (dead := low_seq - self._first) >= len(self._values):
            del self._values[:dead]
            self._first = low_seq


class StampLog:
    """Has those of the routed inputs until the end of the turn in which they leave the inbox."""

    __slots__ = ("_columns", "is_used", "roots", "times", "watermarks")

    def __init__(self) -> None:
        self._columns = list(map(Column, _DEFAULTS))
        self.roots, self.watermarks, _, self.times = self._columns
        self.is_used = False

    def of(self, seqs: list[int]) -> Stamps | None:
        return Stamps(*(column.of(seqs) if column else [] for column in self._columns)) if self.is_used else None

    def add(self, first_seq: int, stamps: Stamps) -> None:
        self.is_used = True
        for column, values in zip(self._columns, stamps, strict=True):
            if values:
                column.add(first_seq, values)

    def lend(self, seqs: list[int], stamps: Stamps) -> None:
        """For this turn, add those of items that are not in the inbox: spilled inputs, and firings."""
        self.is_used = True
        for column, values in zip(self._columns, stamps, strict=True):
            column.lent.update(zip(seqs, values, strict=False))

    def trim(self, low_seq: int) -> None:
        """Call at the end of a turn."""
        for column in self._columns:
            column.trim(low_seq)
        self.is_used = any(self._columns)
