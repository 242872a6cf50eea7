import json
from dataclasses import dataclass
from datetime import date

import pytest


@dataclass
class Visit:
    user_id: int
    day: date | None = None


VALUES = [{"a": '},{"x', "b": [{"c": 1}, {"c": -2.5e-7}]}, {"a": "é\n"}, {}]
LINES = "".join(json.dumps(value) + "\n" for value in VALUES)


@pytest.mark.parametrize("name", ["in.json", "-"])
@pytest.mark.parametrize(
    "text",
    [
        LINES,
        "\ufeff\n" + LINES.replace("\n", " \r\n\r\n"),
        json.dumps(VALUES),
        json.dumps(VALUES, indent=2, ensure_ascii=False),
        "".join(json.dumps(value, indent=2) for value in VALUES),
    ],
)
def test_every_layout_gives_the_same_compact_records(read, text, name):
    records = read.raw(text, name=name)
    assert [json.loads(record) for record in records] == VALUES
    assert not any(b" " in record or b"\n" in record for record in records)


def test_an_array_is_cut_only_between_its_items(read):
    items = [1234.5e10, "],[", [[1], [2]], None, {"a": [{}, {}]}, -17, 'x",1,', True] * 300
    assert read(json.dumps(items), name="in.json") == items
    assert read(json.dumps(items[:8]), name="in.json") == items[:8]


@pytest.mark.parametrize("layout", ["%s\n", "[%s]"])
def test_numbers_keep_their_digits(read, layout):
    record = '{"USER_ID":123456789012345678901234567890,"x":[1.10,1e999]}'
    assert read.raw(layout % record, Visit, "-") == [record.replace("USER_ID", "user_id").encode()]


def test_bare_nan_becomes_the_string_the_decoder_accepts(read):
    assert read('[{"a": NaN, "b": "NaN"}, -Infinity]', name="-") == [{"a": "NaN", "b": "NaN"}, "-Infinity"]


def test_keys_and_dates_are_respelt_in_any_record(read):
    text = '{"user_id":1,"other":0}\n{"User Id":2,"day":"03/04/2024"}\n{"user_id":3}\n{"userId":4,"day":"3/14/2024"}\n'
    assert read(text, Visit, "-") == [
        {"user_id": 1, "other": 0},
        {"user_id": 2, "day": "2024-03-04"},
        {"user_id": 3},
        {"user_id": 4, "day": "2024-03-14"},
    ]


def test_an_exact_key_wins_and_two_inexact_ones_are_refused(read):
    assert read('{"user_id":1,"userId":2}', Visit, "-") == [{"user_id": 1, "userId": 2}]
    assert "'UserId' and 'userId' both mean 'user_id'" in read.refusal('{"UserId":1,"userId":2}', Visit, "-")


@pytest.mark.parametrize(
    ("text", "kind", "name", "expected"),
    [
        ("[1, 2]", int, "-", [1, 2]),
        ("1\n2\n", None, "-", [1, 2]),
        ('"a"\n"b"', str, "-", ["a", "b"]),
        ("[1, 2]", list[int], "in.json", [[1, 2]]),
        ("[[1, 2], [3]]", list[int], "in.json", [[1, 2], [3]]),
        ("[1, 2]\n[3]\n", list[int], "-", [[1, 2], [3]]),
        ("[1, 2]\n[3]\n", None, "in.jsonl", [[1, 2], [3]]),
        ('[{"user_id":1}]\n[{"user_id":2}]\n', Visit, "in.jsonl", [{"user_id": 1}, {"user_id": 2}]),
        ("[]", Visit, "in.json", []),
        ("", Visit, "in.json", []),
    ],
)
def test_the_input_type_says_whether_an_array_is_one_input_or_many(read, text, kind, name, expected):
    assert read(text, kind, name) == expected


@pytest.mark.parametrize(
    "text",
    [
        '{"a":1}\n\n{"a":}\n{"a":3}\n',
        '{"a":1}\n\n{"a":2} {"a":3}\n',
        '{"a":1}\n\n{"a":\n2}\n',
        '[\n{"a":1},\n{"a":x}]',
        '[\n{"a":1}\n{"a":2}]',
        '[\n{"a":1},\n]',
        '[\n{"a":1},\n',
        '[\n{"a":1},\n{"a":"b',
    ],
)
def test_broken_json_is_refused_after_the_records_before_it(read, text):
    records, error = read.outcome(text, name="-")
    assert records == [b'{"a":1}']
    assert str(error).startswith("file.malformed: stdin: line 3:")


@pytest.mark.parametrize("layout", ["{}\n%s\n", "[%s]", "%s\n"])
def test_endless_nesting_is_past_the_limit(read, layout):
    assert "limit.exceeded" in read.refusal(layout % ('{"a":' * 50_000 + "1" + "}" * 50_000), name="-")
