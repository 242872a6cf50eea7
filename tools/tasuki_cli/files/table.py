"""Reads CSV and TSV: one record for each row below the header."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, tee
from json.encoder import encode_basestring as quote
from operator import getitem

from tasuki_cli.files.cells import cell_encoder
from tasuki_cli.files.conventions import Conventions, Converter
from tasuki_cli.files.fields import Field, InputType
from tasuki_cli.files.header import Header, find_header
from tasuki_cli.files.options import ReadOptions
from tasuki_cli.files.rows import Splitter, unquote
from tasuki_cli.files.text import fault, read_lines

Row = tuple[int, list[str]]

_REMEMBERED_CELLS = 4096
_TOTAL_LABELS = frozenset(
    form.format(case(label))
    for label in ("total", "totals", "grand total")
    for case in (str.lower, str.upper, str.title, str.capitalize)
    for form in ("{}", "{}:", '"{}"', '"{}:"')
)


def read_table(
    pieces: Iterable[str], input_type: InputType, options: ReadOptions, delimiters: str
) -> Iterator[list[bytes]]:
    searched, runs = tee(read_lines(pieces))
    header = find_header(chain.from_iterable(enumerate(run, first) for first, run in searched), input_type, delimiters)
    del searched  # Or tee would keep the whole file for it.
    if header is None:
        return
    conventions = Conventions(options, header.delimiter)
    splitter, converter = Splitter(header.delimiter), Converter(conventions)
    columns = _columns(header, input_type, conventions)

    def encode(row: list[str]) -> bytes:
        members = "".join(map(getitem, columns, row))[1:]
        return ((members or "null") if input_type.whole else f"{{{members}}}").encode()

    totals = _Totals()
    for first, run in runs:
        skipped = max(0, header.line + 1 - first)
        rows = splitter.rows(enumerate(run[skipped:], first + skipped))
        yield from converter.convert(_data_rows(rows, header, totals), encode)
    splitter.finish()
    converter.finish()
    if totals.held:
        line, row = totals.held
        remedy = "Delete it; or if it is a record, move it up."
        raise fault("file.ambiguous", line, f"the last row, {unquote(row[0])!r}, looks like a total. {remedy}")


@dataclass(slots=True)
class _Totals:
    """A row labelled as a total waits here. It is a record if another row follows, and so are all like it after."""

    held: Row | None = None
    labels: frozenset[str] = _TOTAL_LABELS


def _data_rows(rows: Iterable[Row], header: Header, totals: _Totals) -> Iterator[Row]:
    width, titles = len(header.names), header.cells
    for line, row in rows:
        if not row[0].strip(' \t"\xa0\x1a') and not any(unquote(cell).strip(" \x1a") for cell in row):
            continue
        # Files joined end to end repeat their header, and any byte-order mark.
        if row[-1] == titles[-1] and width > 1 and [row[0].removeprefix("\ufeff"), *row[1:]] == titles:
            continue
        if len(row) != width:
            if any(map(unquote, row[width:])):
                problem = f"the row has {len(row)} cells, but the header on line {header.line} has {width}."
                remedy = f"Quote cells that hold {header.delimiter!r}, or put an empty line below a title."
                raise fault("file.malformed", line, f"{problem} {remedy}")
            row += [""] * (width - len(row))
        if totals.held:
            yield totals.held
            totals.held, totals.labels = None, frozenset()
        if row[0] in totals.labels and width > 1:
            totals.held = line, row
        else:
            yield line, row


class _Column(dict[str, str]):
    """Maps a cell to `,"name":value`. As a dict, it converts a repeated cell without running any Python."""

    __slots__ = ("_absent", "_doubts", "_encode", "_nulls", "_prefix", "_room")

    def __init__(self, prefix: str, field: Field, conventions: Conventions) -> None:
        self._prefix = prefix
        self._absent = f"{prefix}null" if prefix and field.required and field.nullable else ""
        self._encode = cell_encoder(field, conventions) if prefix else lambda text: ""
        self._nulls = {"", *conventions.options.nulls}
        self._doubts = conventions.doubts
        self._room = _REMEMBERED_CELLS

    def __missing__(self, cell: str) -> str:
        if '"' not in cell:
            text = cell.strip()
        elif not (cell[0] == '"' == cell[-1] and '"' not in (text := cell[1:-1])):
            text = unquote(cell)
        member = self._absent if text in self._nulls else self._prefix + self._encode(text)
        if self._room and len(cell) < 100 and not self._doubts:
            self[cell] = member
            self._room -= 1
        return member


def _columns(header: Header, input_type: InputType, conventions: Conventions) -> list[_Column]:
    if input_type.whole:
        return [_Column(",", input_type.whole, conventions)]
    columns, taken = [], {""}
    for name in header.names:
        # A column with no name of its own, such as a data frame's index, is dropped.
        prefix = "" if name in taken else f",{quote(name)}:"
        columns.append(_Column(prefix, input_type.fields.get(name, input_type.other), conventions))
        taken.add(name)
    return columns
