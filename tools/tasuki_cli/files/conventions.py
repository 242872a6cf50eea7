"""Learns a file's decimal mark and date order from its own values. A choice, once made, never changes."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from tasuki_cli.files.options import ReadOptions
from tasuki_cli.files.text import fault
from tasuki_proto import limits, nesting, payloads
from tasuki_proto.errors import TasukiError

Row = TypeVar("Row")

_HELD_ROWS = 100_000
_QUESTIONS = {
    "decimal": ("decimal mark", "Pass --decimal . or --decimal ,"),
    "date_order": ("date order", "Pass --date-order dmy, mdy or ymd."),
}


class Conventions:
    def __init__(self, options: ReadOptions, delimiter: str = ",") -> None:
        self.options = options
        self.delimiter = delimiter
        self.known = {"decimal": options.decimal, "date_order": options.date_order}
        self.doubts: dict[str, str] = {}
        self._evidence: dict[str, str] = {}

    def learn(self, question: str, answer: str, value: str) -> bool:
        """Takes `value` as proof of `answer`. Returns False if the user has said otherwise."""
        if self.known[question] is None:
            self.known[question], self._evidence[question] = answer, value
            self.doubts.pop(question, None)
        elif self.known[question] != answer and question in self._evidence:
            subject, remedy = _QUESTIONS[question]
            problem = f"{value!r} and {self._evidence[question]!r} disagree about the {subject}. {remedy}"
            raise TasukiError("file.ambiguous", problem)
        return self.known[question] == answer

    def ask(self, question: str, value: str) -> str | None:
        """Returns the answer, or notes that the row holding `value` must wait for one."""
        if self.known[question] is None:
            self.doubts.setdefault(question, value)
        return self.known[question]


class Converter:
    """Converts rows in order. Those from the first doubtful value on are held until a later one settles the doubt."""

    def __init__(self, conventions: Conventions) -> None:
        self._doubts = conventions.doubts
        self._lines: dict[str, int] = {}
        self._held: list[Callable[[], bytes]] = []
        self._held_bytes = 0

    def convert(self, rows: Iterable[tuple[int, Row]], encode: Callable[[Row], bytes]) -> Iterator[list[bytes]]:
        """Yields the records that are ready, even when a later row is at fault."""
        ready: list[bytes] = []
        doubts, held, shallow, size = self._doubts, self._held, nesting.SHALLOW_BYTES, 0
        try:
            for line, row in rows:
                try:
                    if len(record := encode(row)) > shallow:
                        payloads.check_bounds("the record", record)
                        size += len(record)
                except TasukiError as error:
                    raise fault(error.code, line, error.message) from None
                # Each record repeats the header's names, so short rows can grow without bound.
                if size > limits.BATCH_BYTES:
                    yield ready
                    ready, size = [], len(record)
                if doubts or held:
                    ready += self._hold(line, len(record), partial(encode, row))
                else:
                    ready.append(record)
        except TasukiError:
            yield ready
            raise
        yield ready

    def finish(self) -> None:
        for question, value in self._doubts.items():
            subject, remedy = _QUESTIONS[question]
            problem = f"{value!r} can be read in two ways, and no value near it shows the {subject}. {remedy}"
            raise fault("file.ambiguous", self._lines[question], problem)

    def _hold(self, line: int, size: int, encode_again: Callable[[], bytes]) -> list[bytes]:
        self._held.append(encode_again)
        self._held_bytes += size
        for question in self._doubts:
            self._lines.setdefault(question, line)
        if len(self._held) > _HELD_ROWS or self._held_bytes > limits.VALUE_BYTES:
            self.finish()
        if self._doubts:
            return []
        records = [encode() for encode in self._held]
        self._held.clear()
        self._held_bytes = 0
        return records
