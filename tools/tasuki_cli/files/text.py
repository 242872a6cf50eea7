"""Turns a stream into text and lines. Whatever has arrived is handed on before the stream is read again."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import BinaryIO

from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

# No batch spans two reads, and small batches cost the controller and hosts up to twice as much for each input.
CHUNK_BYTES = limits.MIB
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def fault(code: str, line: int, problem: str) -> TasukiError:
    return TasukiError(code, f"line {line}: {problem}")


def too_large(line: int, size: int) -> TasukiError:
    problem = f"the record is at least {size:,} bytes; the limit is {limits.VALUE_BYTES:,}. Make it smaller."
    return fault("limit.exceeded", line, problem)


def read_text(stream: BinaryIO, encoding: str) -> Iterator[str]:
    """Yields pieces of text in which every line ends with a line feed alone."""
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise TasukiError("file.encoding", f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from None
    # Bad bytes become NUL, which no text file holds, so the lines before them are still delivered.
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("tasuki.nul"), translate=True)
    read = getattr(stream, "read1", stream.read)
    line, data = 1, None
    while data != b"":
        data = read(CHUNK_BYTES)
        try:
            text, bad, _ = decoder.decode(data, final=not data).partition("\0")
        except UnicodeError:  # UTF-16 reports a missing byte-order mark without asking the handler.
            text, bad = "", "\0"
        # A few encodings, such as UTF-7, can spell half of a surrogate pair.
        if not text.isascii() and encoding != "utf-8-sig" and (half := _SURROGATE.search(text)):
            text, bad = text[: half.start()], "\0"
        yield text.removeprefix("\ufeff") if line == 1 else text
        line += text.count("\n")
        if bad:
            remedy = "Save it as UTF-8 text, or name its encoding, such as --encoding cp1252 or --encoding utf-16."
            raise fault(
                "file.encoding", line, f"this is not {encoding.removesuffix('-sig')} text, or it holds a NUL. {remedy}"
            )


codecs.register_error("tasuki.nul", lambda error: ("\0", getattr(error, "end", 0)))


def read_lines(pieces: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yields runs of whole lines, each with the number of its first line."""
    number, size = 1, 0
    unfinished: list[str] = []
    for piece in chain(pieces, ["\n"]):
        *lines, rest = piece.split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            yield number, lines
            number, size, unfinished = number + len(lines), 0, []
        unfinished.append(rest)
        if (size := size + len(rest)) > limits.VALUE_BYTES:
            raise too_large(number, size)
