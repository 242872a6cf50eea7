"""Splits lines into cells. The csv module cannot pause inside a record, nor say which cells were quoted."""

import re
from collections.abc import Iterable, Iterator

from tasuki_cli.files.text import fault, too_large
from tasuki_proto import limits

_INSIDE = r'(?:[^"]++|"")*+'
_is_open = re.compile(f' *"{_INSIDE}').fullmatch
_is_closed = re.compile(f' *"{_INSIDE}"\\s*').fullmatch


def unquote(cell: str) -> str:
    """Space around a cell is layout. Space inside its quotes is data."""
    text = cell.strip()
    if text.startswith('"') and _is_closed(text):
        text = text[1:-1].replace('""', '"')
    # ="007" is how exports keep a spreadsheet from dropping zeros.
    return text[2:-1] if text.startswith('="') and _is_closed(text[1:]) else text


class Splitter:
    """Cells keep their quotes, for `unquote`."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        mark, pad = re.escape(delimiter), "" if delimiter == " " else " *"
        # Most TSV is written without quoting, so a cell there may simply begin with a quotation.
        quotation = '|"[^"\t]*"[^\t]+' if delimiter == "\t" else ""
        # The last alternative takes the rest of the line, so only a line's last cell can be open or broken.
        cell = f'(?!{pad}")[^{mark}]*+|{pad}"{_INSIDE}"{pad}(?={mark}|$){quotation}|.*'
        self._find = re.compile(f"{mark}({cell})").findall
        self._is_whole = re.compile(f'(?!{pad}").*|{pad}"{_INSIDE}"{pad}{quotation}').fullmatch
        self._cells: list[str] = []
        self._open: list[str] = []
        self._line = self._size = 0

    def cells(self, line: str) -> list[str]:
        return self._find(self.delimiter + line)

    def rows(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, list[str]]]:
        """Yields each row with the line it starts on. A quoted cell may go on in the next call."""
        delimiter, find, is_whole = self.delimiter, self._find, self._is_whole
        for number, line in lines:
            if self._open:
                if row := self._continue(line):
                    yield self._line, row
            elif '"' not in line:
                yield number, line.split(delimiter)
            elif is_whole((row := find(delimiter + line))[-1]):
                yield number, row
            else:
                self._line, self._size, self._cells = number, len(line), []
                self._suspend(row)

    def finish(self) -> None:
        if self._open:
            raise fault("file.malformed", self._line, 'a quote is never closed. Inside quotes, write " as "".')

    def _continue(self, line: str) -> list[str] | None:
        self._size += len(line) + 1
        if self._size > limits.VALUE_BYTES:
            raise too_large(self._line, self._size)
        if '"' not in line or _is_open('"' + line):
            self._open.append(line)
            return None
        row = self.cells('"' + line)
        if not _is_closed(row[0]):
            self.finish()
        is_finished = self._is_whole(row[-1])
        row[0], self._open = "\n".join([*self._open, row[0][1:]]), []
        if is_finished:
            return self._cells + row
        self._suspend(row)
        return None

    def _suspend(self, row: list[str]) -> None:
        if not _is_open(row[-1]):
            problem = f'text follows the closing quote in {row[-1][:60]!r}. Inside quotes, write " as "".'
            raise fault("file.malformed", self._line, problem)
        self._cells += row[:-1]
        self._open = [row[-1]]
