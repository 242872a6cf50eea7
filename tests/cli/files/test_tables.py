from dataclasses import dataclass

import msgspec
import pytest


@dataclass
class Order:
    order_id: int
    code: str
    count: int | None
    note: str = "none"


CLEAN = "order_id,code,count,note\n1,007,3,rush\n2,b,,\n"
ORDERS = [{"order_id": 1, "code": "007", "count": 3, "note": "rush"}, {"order_id": 2, "code": "b", "count": None}]


@pytest.mark.parametrize("name", ["in.csv", "-"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        *(CLEAN.replace(",", delimiter) for delimiter in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n", "\n\n,,,\n")),
        "\ufeff" + CLEAN,
        "sep=:\n" + CLEAN.replace(",", ":"),
        "[Draft] Orders, by code\nMarch\n" + CLEAN,
        CLEAN.replace("order_id,code", " Order Id ,CODE"),
        CLEAN.replace("order_id", '"Order\nId"'),
        CLEAN.replace("007", '="007"'),
        CLEAN.replace("2,b,,", "order_id,code,count,note\n2,b"),
        ",order_id,code,count,note\n0,1,007,3,rush\n1,2,b,,\n",
        '"order_id","code","count","note"\n"1", "007" ,"3","rush"\n"2","b","",""\n"","","",""\n',
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, text, name):
    assert read(text, Order, name) == ORDERS


def test_null_spellings_are_absent_values(read):
    assert read(CLEAN.replace("b,,", "b,NA,NA"), Order, nulls=("NA",)) == ORDERS


def test_quotes_keep_delimiters_spaces_and_line_breaks(read):
    text = 'a,b,c\n" x, ""y"" ","1\n\n""2""\n3","4\n5"\n5" nail,,z\n'
    assert read(text) == [{"a": ' x, "y" ', "b": '1\n\n"2"\n3', "c": "4\n5"}, {"a": '5" nail', "c": "z"}]


def test_a_tsv_cell_may_begin_with_a_quotation(read):
    assert read('a\tb\n"Big" Joe\t1\n', name="in.tsv") == [{"a": '"Big" Joe', "b": "1"}]


@pytest.mark.parametrize("title", ["", "Report\n\n", "Report,\n", "# by a, b\n"])
def test_an_untyped_table_is_all_text(read, title):
    assert read(title + "a,b\n007,1\n") == [{"a": "007", "b": "1"}]


def test_an_untyped_table_does_not_lose_rows_to_a_guessed_title(read):
    assert "line 3: the row has 2 cells" in read.refusal("name\nAnn\nLee, Bo\n")


def test_a_scalar_type_reads_one_column(read):
    assert read("n\n1\n2\n", int) == [1, 2]
    assert "Add a header" in read.refusal("1\n2\n", int)
    assert "file.header" in read.refusal("a,b\n1,2\n", int)


def test_a_mapping_type_converts_every_column(read):
    assert read('a,b\n"1,200",2\n', dict[str, int]) == [{"a": 1200, "b": 2}]


def test_a_record_suits_every_first_node(read):
    other = msgspec.defstruct("Other", [("order_id", str), ("size", int)])
    schemas = [msgspec.json.schema(Order), msgspec.json.schema(other)]
    assert read("order_id,code,count,SIZE\n1,a,2,3\n", schemas) == [
        {"order_id": "1", "code": "a", "count": 2, "size": 3}
    ]
    assert "no column for 'size'" in read.refusal(CLEAN, schemas)


def test_a_missing_column_is_named_with_those_found(read):
    message = read.refusal("Orders\norder_id,kode,count\n1,a,2\n", Order)
    assert message.startswith("file.header: in.csv: line 2: there is no column for 'code'")
    assert "'order_id', 'kode', 'count'" in message


def test_two_columns_for_one_field_are_refused(read):
    assert "2 columns for 'code'" in read.refusal("order_id,code,count,Code\n1,a,2,b\n", Order)


@pytest.mark.parametrize("row", ["3,c,1,x,extra\n", '3,"c,1,x\n4,d,1,x\n', '3,"c,1,x\n4,"d",1,x\n', '3,"c"d,1,x\n'])
def test_a_broken_row_is_refused_after_the_rows_before_it(read, row):
    records, error = read.outcome(CLEAN + row, Order)
    assert len(records) == 2
    assert str(error).startswith("file.malformed: in.csv: line 4:")


@pytest.mark.parametrize("text", ["", "\n\n", "order_id,code,count\n"])
def test_a_table_without_rows_gives_nothing(read, text):
    assert read(text, Order) == []


def test_a_last_row_that_looks_like_a_total_is_not_loaded_as_a_record(read):
    records, error = read.outcome("key,amount\na,1\nb,2\nTotal,3\n\n")
    assert len(records) == 2
    assert str(error).startswith("file.ambiguous: in.csv: line 4: the last row, 'Total', looks like a total")


def test_total_is_an_ordinary_label_once_a_row_follows_it(read):
    assert [record["key"] for record in read("key,amount\nTotal,1\nb,2\nTotal,3\n")] == ["Total", "b", "Total"]


@pytest.mark.parametrize("header", ["a,b", '"a","b"'])
def test_joined_files_may_each_have_a_byte_order_mark(read, header):
    assert read(f"\ufeff{header}\r\nx,y\r\n" * 2) == [{"a": "x", "b": "y"}] * 2
