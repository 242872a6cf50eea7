"""Writes for people on stderr and for programs on stdout. Users' text never reaches a terminal as control codes."""

import logging
import re
import sys
from collections.abc import Iterable
from typing import BinaryIO

from tasuki_cli import logs

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# JSON escapes the other control characters itself.
_CONTROL_IN_JSON = re.compile(rb"\xc2([\x80-\x9f])")


def as_text(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def as_line(text: str) -> str:
    """Also shows what would break a row or hide in one: line breaks, tabs, and marks of direction."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def say(text: str) -> None:
    print(as_text(text), file=sys.stderr, flush=True)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def write_json_lines(stream: BinaryIO, values: Iterable[bytes]) -> None:
    # A raw line break in JSON can only be spacing.
    lines = b"".join([value.replace(b"\n", b" ") + b"\n" for value in values])
    stream.write(_CONTROL_IN_JSON.sub(lambda match: b"\\u%04x" % match[1][0], lines))
    stream.flush()


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        span = " trace_id={trace_id} span_id={span_id}".format_map(vars(record)) if vars(record)["trace_id"] else ""
        return super().formatMessage(record) + span

    def format(self, record: logging.LogRecord) -> str:
        return as_text(super().format(record))


def log_to_stderr(level: int | str, format: str = "text") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(
        logs.JsonFormatter() if format == "json" else _Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    handler.addFilter(logs.add_span)
    logger = logging.getLogger("tasuki")
    logger.addHandler(handler)
    logger.setLevel(level)
    logger.propagate = False
