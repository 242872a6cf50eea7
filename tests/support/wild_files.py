"""Seeded input files and flags, damaged at random.

For a long search: `PYTHONPATH=tests python -m support.wild_files SEEDS`.
"""

import io
import sys
import traceback
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from random import Random
from typing import Any, Literal

import msgspec

from tasuki_cli.files import ReadOptions, read_records
from tasuki_proto import payloads
from tasuki_proto.errors import TasukiError


@dataclass
class Row:
    id: int
    price: Decimal | None
    day: date | None = None
    at: datetime | None = None
    hour: time | None = None
    ratio: float = 0
    ok: bool = True
    size: Literal["S", "M"] = "S"
    tags: list[Any] | None = None


SCHEMAS = [[], *([msgspec.json.schema(kind)] for kind in (Row, Row, Row, Row, int, date, str, list[int], dict))]
CELLS = {
    "id": ["1", "1,234", "(5)", "1.5E+12", "+0", "9" * 5000, "\u0663", "\u00b2", "1e999999"],
    "price": ["2,5", "1.234", "$1 234.50", "5-", "NaN", ".", "1e-9999999999999999999"],
    "day": ["2024-03-05", "13/01/2024", "01/02/03", "5-Mar-24", "45293", "0000-00-00", "20240230"],
    "at": ["2024-03-05T01:02:03Z", "March 5, 2024 1:05 PM +99:99", "1700000000000", "9999-12-31 23:59:60", "1" * 30],
    "hour": ["1:05 PM", "24:00", "12:00:00.1234567890123"],
    "ratio": ["0.5", "-Infinity", "1'234.5", "5%"],
    "ok": ["yes", "N"],
    "size": ["m", "\u0130"],
    "tags": ["[1]", "[" * 200 + "]" * 200, "[" * 3000, '["\\ud800"]', "{}"],
}
PIECES = [each.encode() for each in [*',;\t|"\n\r[]{}:\\ -.0e\ufeff\x1a\x85\u2028\u0663', '""', "sep=", "Total", "NaN"]]
PIECES += [b"\xff", b"\0", b"\\ud800", b"\\u0000", b"+2AA-", b"[" * 1500, b"9" * 5000, b"sep=]\n", b"sep=\\\n"]
FLAGS = {
    "encoding": ["utf-16", "cp1252", "utf-7", "unicode_escape", "idna", "punycode", "hex", "undefined", "", "\0"],
    "format": ["jsonl", "json", "csv", "tsv", "xml"],
    "delimiter": ["tab", " ", "^", "]", "\\", "-", '"', "\n", "ab"],
    "decimal": [",", "."],
    "date_order": ["dmy", "mdy", "ymd"],
}


def generate(random):
    """A file's suffix, bytes and flags."""
    names = list(CELLS)[: random.randint(1, len(CELLS))]
    rows = [
        [random.choice(CELLS[name][: random.choice((1, 99))]) for name in names] for _ in range(random.randrange(5))
    ]
    objects = [dict(zip(names, row, strict=True)) for row in rows]
    mark = random.choice(",;\t")
    quoted = [[cell if cell.isalnum() else '"' + cell.replace('"', '""') + '"' for cell in row] for row in rows]
    suffix, text = random.choice(
        [
            *[("csv", "\n".join(map(mark.join, [names, *quoted])).encode())] * 2,
            ("jsonl", b"\n".join(map(msgspec.json.encode, objects))),
            ("json", msgspec.json.format(msgspec.json.encode(objects), indent=random.choice((0, 2)))),
        ]
    )
    data = bytearray(text)
    for _ in range(random.choice((0, 1, 1, 2, 8))):
        at = random.randint(0, len(data))
        data[at : at + random.choice((0, 0, 1, 5, 500))] = random.choice([*PIECES, b"", data[at // 2 : at]])
    flags = {name: random.choice(values) for name, values in FLAGS.items() if random.random() < 0.1}
    return random.choice((suffix, suffix, "txt")), bytes(data), flags


def outcome(seed):
    """Raises unless the file gives legal values, or a `TasukiError`."""
    random = Random(seed)
    suffix, data, flags = generate(random)
    try:
        batches = list(read_records(io.BytesIO(data), f"in.{suffix}", random.choice(SCHEMAS), ReadOptions(**flags)))
    except TasukiError as error:
        return error.code
    for batch in batches:
        payloads.check_all("a record", batch)
    return "read"


def search(seeds):
    outcomes = Counter()
    for seed in range(seeds):
        try:
            outcomes[outcome(seed)] += 1
        except Exception as error:
            outcomes[place := f"FAILED: {traceback.extract_tb(error.__traceback__)[-1]}"] += 1
            if outcomes[place] == 1:
                print(f"Seed {seed}: {generate(Random(seed))!r:.400}\n{traceback.format_exc(-2):.900}")
    print(*outcomes.items(), sep="\n")
    return any(each.startswith("FAILED") for each in outcomes)


if __name__ == "__main__":
    sys.exit(search(int(sys.argv[1])))
