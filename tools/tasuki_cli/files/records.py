"""Picks the reader for a file, and cuts its records into batches."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import msgspec

from tasuki.client.uploads import CHUNK_INPUTS
from tasuki_cli.files.fields import InputType, Schema
from tasuki_cli.files.json_records import JsonRecords
from tasuki_cli.files.json_text import JsonDocument, read_json_lines
from tasuki_cli.files.options import ReadOptions
from tasuki_cli.files.table import read_table
from tasuki_cli.files.text import CHUNK_BYTES, read_text
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

_SUFFIXES = {"jsonl": "jsonl", "ndjson": "jsonl", "json": "json", "csv": "csv", "tsv": "tsv", "tab": "tsv"}
# A title may start with a bracket too, as in "[Draft] Orders".
_JSON_START = re.compile(r'\s*(?:\{|\[\s*(?:[-\d"\[\]{]|true|false|null|$))')


def read_records(stream: BinaryIO, name: str, schemas: Sequence[Schema], options: ReadOptions) -> Iterator[list[bytes]]:
    """Yields non-empty batches of compact JSON values in file order, and raises at the first fault."""
    try:
        for records in _read(read_text(stream, options.encoding), name, InputType(schemas), options):
            for start in range(0, len(records), CHUNK_INPUTS):
                yield from _bounded(records[start : start + CHUNK_INPUTS])
    except TasukiError as error:
        raise TasukiError(error.code, f"{'stdin' if name == '-' else name}: {error.message}") from None


def _bounded(batch: list[bytes]) -> list[list[bytes]]:
    if len(batch) == 1 or sum(map(len, batch)) <= limits.BATCH_BYTES:
        return [batch]
    return _bounded(batch[: len(batch) // 2]) + _bounded(batch[len(batch) // 2 :])


def _read(pieces: Iterator[str], name: str, input_type: InputType, options: ReadOptions) -> Iterator[list[bytes]]:
    head = ""
    for piece in pieces:
        head += piece
        if "\n" in head.lstrip().lstrip("[ \t\n") or len(head) >= CHUNK_BYTES:
            break
    first, _, rest = head.lstrip().partition("\n")
    first, pieces = first.rstrip(), chain([head], pieces)
    form = options.format or _SUFFIXES.get(name.rpartition(".")[2].lower())
    if form is None and (options.delimiter or not _looks_like_json(head, first, input_type)):
        form = "csv"
    if form in ("csv", "tsv"):
        return read_table(pieces, input_type, options, options.delimiter or ("\t,;|" if form == "tsv" else ",;\t|"))
    records, is_line = JsonRecords(input_type, options), _is_json(first)
    brackets = head[: len(head) - len(head.lstrip("[ \t\n"))].count("[")
    # An outer array holds the inputs, unless it can itself be one.
    is_input = not input_type.is_object and (first != "[" if form == "jsonl" else is_line and bool(rest.strip()))
    unwrap = (brackets > input_type.list_depth and not is_input) or (first == "[]" and form == "json")
    if not unwrap and (is_line or (form == "jsonl" and first not in ("{", "["))):
        return read_json_lines(pieces, records)
    return JsonDocument(records, unwrap=unwrap, one_array=not input_type.is_object).read(pieces)


def _looks_like_json(head: str, first: str, input_type: InputType) -> bool:
    if input_type.whole or _JSON_START.match(head):
        return True
    return not input_type.is_object and _is_json(first)


def _is_json(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
