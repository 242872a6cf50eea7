import io
import json
import tracemalloc
from itertools import chain, repeat

import pytest

from tasuki_cli.files import ReadOptions, read_records
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError


@pytest.mark.parametrize("arrived", [b'{"a":"1","b":"2"}\n{"a', b'a,b\n1,2\n3,"x\n', b'[\n{"a":"1","b":"2"},\n'])
def test_what_has_arrived_is_yielded_before_the_pipe_is_read_again(read, arrived):
    pipe = read.pipe([arrived, b"unread"])
    assert next(read_records(pipe, "-", [], ReadOptions())) == [b'{"a":"1","b":"2"}']
    assert list(pipe.pieces) == [b"unread"]


@pytest.mark.parametrize(
    ("start", "filler"),
    [(b'{}\n{"a":"', b"x"), (b'[{},\n"', b"x"), (b"a,b\n1,", b"x"), (b'a,b\n1,"', b"x" * 999 + b"\n")],
)
def test_an_endless_record_is_refused(read, start, filler):
    pipe = read.pipe(chain([start], repeat(filler * (limits.MIB // len(filler)))))
    with pytest.raises(TasukiError, match=r"limit\.exceeded: stdin: line 2:"):
        list(read_records(pipe, "-", [], ReadOptions()))


@pytest.mark.parametrize("layout", [b'a,b\n"%s",\n', b'{"a":"%s"}\n', b'[{"a":"%s"}]'])
def test_a_record_at_the_limit_is_read(layout):
    text = b"x" * (limits.VALUE_BYTES - len(b'{"a":""}'))
    batches = list(read_records(io.BytesIO(layout % text), "-", [], ReadOptions()))
    assert [[len(record) for record in batch] for batch in batches] == [[limits.VALUE_BYTES]]


def test_batches_are_bounded_in_bytes():
    data = b"a" * 5000 + b",b\n" + b"1,2\n" * 1000
    batches = list(read_records(io.BytesIO(data), "in.csv", [], ReadOptions()))
    assert sum(map(len, batches)) == 1000
    assert max(sum(map(len, batch)) for batch in batches) <= limits.BATCH_BYTES


def test_short_rows_below_a_long_header_are_not_all_held_in_memory():
    data = b"a" * 50_000 + b",b\n" + b"1,2\n" * 2000
    tracemalloc.start()
    try:
        assert sum(map(len, read_records(io.BytesIO(data), "in.csv", [], ReadOptions()))) == 2000
        assert tracemalloc.get_traced_memory()[1] < 20 * limits.MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("items", [['", "', ", ", "a", '"],["'], ["a", {"b": "c", "d": "e"}, ["f", "g"], 1]])
def test_an_array_is_not_cut_at_what_only_looks_like_the_end_of_an_item(read, items):
    assert read(json.dumps(items * 200), name="in.json") == items * 200


def test_a_wrong_encoding_names_the_line_and_the_flag(read):
    data = "a,b\n1,x\n2,é\n".encode("cp1252")
    records, error = read.outcome(data)
    assert len(records) == 1
    assert str(error).startswith("file.encoding: in.csv: line 3:")
    assert "--encoding" in error.message
    assert read(data, encoding="cp1252")[1] == {"a": "2", "b": "é"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_utf16_is_read_only_when_named(read, encoding):
    data = "a,b\n1,2\n".encode(encoding)
    assert "--encoding" in read.refusal(data)
    assert read(data, encoding=encoding) == [{"a": "1", "b": "2"}]


def test_flags_override_the_name_and_the_content(read):
    assert read('{"a":1}', name="in.csv", format="jsonl") == [{"a": 1}]
    assert read("a,b,c\td\n1\t2\n", delimiter="tab") == [{"a,b,c": "1", "d": "2"}]


@pytest.mark.parametrize("name", ["format", "delimiter", "decimal", "date_order", "encoding"])
def test_a_bad_option_names_its_flag(read, name):
    assert "--" + name.replace("_", "-") in read.refusal("a\n1\n", **{name: "nonsense"})
