"""Cuts JSON text into values. Each reader tries a whole piece at once, and goes value by value if that fails."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from tasuki_cli.files.json_records import JsonRecords
from tasuki_cli.files.text import CHUNK_BYTES, fault, read_lines, too_large
from tasuki_proto import limits, nesting

_SPACE = re.compile(r"[ \t\n]*")
# By the first character of an item. One pattern for all would search a long value many times more slowly.
_LAST_SEAMS = {
    "{": re.compile(r".*\}(?=\s*,\s*\{)", re.DOTALL),
    "[": re.compile(r".*\](?=\s*,\s*\[)", re.DOTALL),
    '"': re.compile(r'.*"(?=\s*,\s*")', re.DOTALL),
}
_LAST_SCALAR_SEAM = re.compile(r'[^"\[\]{}]*[^"\[\]{},](?=,)')
# An error this close to the end of the text may only be a token cut short, such as -Infinity.
_TOKEN_CHARACTERS = 12
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode


def read_json_lines(pieces: Iterable[str], records: JsonRecords) -> Iterator[list[bytes]]:
    for first, lines in read_lines(pieces):
        try:
            batch = [msgspec.json.format(line.encode(), indent=-1) for line in lines if line]
        except (msgspec.DecodeError, RecursionError):
            batch = []
        if batch and records.are_clean(batch):
            yield batch
        else:
            stripped = (line.strip().strip("\ufeff\x1a") for line in lines)
            yield from records.fit((number, line) for number, line in enumerate(stripped, first) if line)
    records.finish()


class JsonDocument:
    """Reads values that may span lines. With `unwrap`, the items of an outer array are the values."""

    def __init__(self, records: JsonRecords, *, unwrap: bool, one_array: bool) -> None:
        self._records = records
        self._unwrap = unwrap
        self._one_array = one_array
        self._text = ""
        self._line = 1
        self._state = "outside"  # Or, in an array, at its "start", at an "item" or at a "comma", or past its "end".

    def read(self, pieces: Iterable[str]) -> Iterator[list[bytes]]:
        retry_size = 0
        for piece in pieces:
            self._text += piece
            if len(self._text) < retry_size:
                continue
            # The first pass stops inside the array, where the quick way can begin.
            yield from self._records.fit(self._values(final=False, until_item=True))
            yield self._clean_items()
            yield from self._records.fit(self._values(final=False))
            if (size := len(self._text)) > limits.VALUE_BYTES:
                raise too_large(self._line, size)
            # A long value is scanned from its start each time, so wait until there is much more of it.
            retry_size = min(2 * size, limits.VALUE_BYTES + 1) if size > CHUNK_BYTES else 0
        yield from self._records.fit(self._values(final=True))
        if self._state not in ("outside", "end"):
            raise fault("file.malformed", self._line, "the file ends before the array's closing ']'.")
        self._records.finish()

    def _clean_items(self) -> list[bytes]:
        """Guesses where the last whole item ends. Text cut at a wrong guess is not valid JSON."""
        last_seam = _LAST_SEAMS.get(self._text.lstrip()[:1], _LAST_SCALAR_SEAM)
        if self._state == "item" and (seam := last_seam.match(self._text)):
            with suppress(msgspec.DecodeError, RecursionError):
                batch = list(map(bytes, _decode_items(msgspec.json.format(f"[{seam[0]}]".encode(), indent=-1))))
                if batch and self._records.are_clean(batch):
                    self._line += seam[0].count("\n")
                    self._text, self._state = self._text[seam.end() :], "comma"
                    return batch
        return []

    def _values(self, *, final: bool, until_item: bool = False) -> Iterator[tuple[int, str]]:
        text, position = self._text, 0
        while not (until_item and self._state == "item"):
            start = found.end() if (found := _SPACE.match(text, position)) else position
            self._line += text.count("\n", position, start)
            if (position := start) == len(text):
                break
            if self._takes_punctuation(text[start]):
                position += 1
            elif end := self._value_end(text, start, final):
                yield self._line, text[start:end]
                self._line += text.count("\n", start, end)
                position, self._state = end, "outside" if self._state == "outside" else "comma"
            else:
                break
        self._text = text[position:]

    def _takes_punctuation(self, character: str) -> bool:
        if self._state == "outside" and character == "[" and self._unwrap:
            self._state = "start"
        elif self._state in ("start", "comma") and character == "]":
            self._state = "end" if self._one_array else "outside"
        elif self._state == "comma" and character == ",":
            self._state = "item"
        elif self._state == "comma":
            raise fault("file.malformed", self._line, f"expected ',' or ']' but found {character!r}.")
        elif self._state == "end":
            problem = "there is more after the array. If each line is one input, pass --format jsonl."
            raise fault("file.malformed", self._line, problem)
        else:
            return False
        return True

    def _value_end(self, text: str, start: int, final: bool) -> int | None:
        try:
            end = _scan(text, start)[1]
        except json.JSONDecodeError as error:
            if not final and (len(text) - error.pos < _TOKEN_CHARACTERS or error.msg.startswith("Unterminated")):
                return None
            problem = f"this is not JSON. {error.msg.removesuffix(' at')} at {text[error.pos : error.pos + 30]!r}."
            raise fault("file.malformed", self._line + text.count("\n", start, error.pos), problem) from None
        except RecursionError:
            raise fault("limit.exceeded", self._line, nesting.too_deep("the record").message) from None
        may_go_on = text[end - 1].isdigit() and not text[end : end + 3].strip(".eE+-")
        return None if may_go_on and not final else end
