"""Finds a table's header below any title, along with its delimiter, and matches its columns to fields."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from tasuki_cli.files.fields import InputType
from tasuki_cli.files.rows import Splitter, unquote
from tasuki_cli.files.text import fault
from tasuki_proto import limits

_SEARCHED_LINES = 50
_UNTYPED_TITLE_LINES = 8
_ends_in_quotes = re.compile(r'(?:[^"]|"[^"]*")*+(?<![^,;\t|"])"[^"]*').fullmatch


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    titles: list[str]
    names: list[str]


def find_header(lines: Iterator[tuple[int, str]], input_type: InputType, delimiters: str) -> Header | None:
    """Returns None for an empty file. The caller must keep the lines, since this may read past the header."""
    seen: list[Header] = []
    lines = _top(lines)
    filled = ((number, line) for number, line in lines if line.strip(f'{delimiters}" \t'))
    for number, line in islice(filled, _SEARCHED_LINES if input_type.fields else _UNTYPED_TITLE_LINES):
        if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', line, re.IGNORECASE):
            delimiters = declared[1]
            continue
        for _ in range(_SEARCHED_LINES):  # A spreadsheet quotes a title that is wrapped over several lines.
            if not (_ends_in_quotes(line) and (following := next(lines, None))):
                break
            number, line = following[0], f"{line} {following[1]}"
        readings = (_read(number, line, delimiter, input_type) for delimiter in delimiters)
        header = max(readings, key=lambda reading: (_matches(reading, input_type), len(reading.cells)))
        if input_type.fields:
            if _matches(header, input_type) and not _missing(header, input_type):
                return _checked(header, input_type)
        elif sum(map(bool, header.titles)) > 1 and not line.startswith("# "):
            # A lone cell right above may be a title, or the header of one column. Only a title is set apart.
            above = seen[-1] if seen else None
            if not above or above.line < number - 1 or len(above.cells) > 1 or above.titles[0].startswith("#"):
                return _checked(header, input_type)
            break
        seen.append(header)
    if not seen:
        return None
    return _checked(max(seen, key=lambda header: _matches(header, input_type)), input_type)


def _top(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """All that is searched stays in memory, and empty lines do not count among those searched."""
    size = 0
    for number, line in lines:
        if (size := size + len(line) + limits.ITEM_BYTES) > 2 * limits.VALUE_BYTES:
            raise fault("file.header", number, "no header has come yet. Put it at the top of the file.")
        yield number, line


def _read(number: int, line: str, delimiter: str, input_type: InputType) -> Header:
    cells = Splitter(delimiter).cells(line)
    if len(cells) > limits.COLUMNS:
        raise fault("limit.exceeded", number, f"there are {len(cells):,} columns; the limit is {limits.COLUMNS:,}.")
    titles = [unquote(cell).strip() for cell in cells]
    while len(titles) > 1 and not titles[-1]:
        titles.pop()
    return Header(number, delimiter, cells, titles, list(map(input_type.match, titles)))


def _matches(header: Header, input_type: InputType) -> int:
    return len(input_type.fields.keys() & header.names)


def _missing(header: Header, input_type: InputType) -> list[str]:
    return [name for name, field in input_type.fields.items() if field.required and name not in header.names]


def _checked(header: Header, input_type: InputType) -> Header:
    if problem := _problem(header, input_type):
        found = ", ".join(repr(title[:40]) for title in header.titles[:60])
        raise fault("file.header", header.line, f"{problem} Columns found: {found}.")
    return header


def _problem(header: Header, input_type: InputType) -> str | None:
    fields = input_type.fields
    if input_type.whole and (len(header.titles) > 1 or input_type.whole.kind == "array"):
        return "the input type has no fields, so a table can only give it one column of scalars. Use JSON Lines."
    if missing := _missing(header, input_type) or ([] if _matches(header, input_type) else list(fields)):
        remedy = "Name it in the header, or pass --delimiter if the columns are split wrongly."
        return f"there is no column for {', '.join(map(repr, missing))}. {remedy}"
    if not fields and all(re.fullmatch(r"[-+\d.,:/ ]*", title) for title in header.titles):
        return "this looks like data. Add a header line above it."
    for name, count in Counter(header.names).items():
        if count > 1 and name and (name in fields or not fields):
            return f"there are {count} columns for {name!r}. Rename or remove the extra ones."
    return None
