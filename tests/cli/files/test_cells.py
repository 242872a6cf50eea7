from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Annotated, Literal

import msgspec
import pydantic
import pytest

Moment = Annotated[datetime, msgspec.Meta(extra_json_schema={"format": "date-time"})]
Clock = Annotated[time, msgspec.Meta(extra_json_schema={"format": "time"})]


def column(kind, cells, delimiter=","):
    rows = "".join(f'k{delimiter}"{cell}"\n' for cell in cells)
    return f"key{delimiter}value\n{rows}", msgspec.defstruct("Row", [("value", kind)])


def values(read, kind, cells, delimiter=",", **options):
    text, row = column(kind, cells, delimiter)
    return [msgspec.json.decode(record, type=row, strict=False).value for record in read.raw(text, row, **options)]


@pytest.mark.parametrize(
    ("kind", "cell", "expected"),
    [
        (int, "007", 7),
        (int, "+5", 5),
        (int, "1,234", 1234),
        (int, "12,34,567", 1234567),
        (int, "1\u202f234", 1234),
        (int, "(12)", -12),
        (int, "12345678901234567890123.0", 12345678901234567890123),
        (float, ".5", 0.5),
        (float, "1.234", 1.234),
        (float, "\u22121.234,5", -1234.5),
        (float, "1,5E-3", 0.0015),
        (float, "inf", float("inf")),
        (Decimal, "$1,234.50", Decimal("1234.50")),
        (Decimal, "0.10000000000000000000001", Decimal("0.10000000000000000000001")),
        (bool, "Yes", True),
        (bool, "FALSE", False),
        (Literal["red", "blue"], "Red", "red"),
        (int | str, "12", 12),
        (int | str, "012", "012"),
        (list[int], "[1, 2]", [1, 2]),
        (date, "2024/3/5", date(2024, 3, 5)),
        (date, "20240305", date(2024, 3, 5)),
        (date, "05.03.2024", date(2024, 3, 5)),
        (date, "5-Mar-24", date(2024, 3, 5)),
        (date | None, "Tuesday, March 5th, 2024", date(2024, 3, 5)),
        (date, "2024-03-05 00:00:00", date(2024, 3, 5)),
        (Moment, "2024-03-05", datetime(2024, 3, 5)),
        (Moment, "2024/03/05 00:47", datetime(2024, 3, 5, 0, 47)),
        (Moment, "3/15/24 12:05 AM", datetime(2024, 3, 15, 0, 5)),
        (Moment, "Tue, 05 Mar 2024 10:00:00 +0100", datetime(2024, 3, 5, 9, tzinfo=UTC)),
        (Moment, "1700000000123", datetime(2023, 11, 14, 22, 13, 20, 123000, tzinfo=UTC)),
        (Clock, "1:05 pm", time(13, 5)),
    ],
)
def test_ordinary_spellings_decode_as_the_fields_type(read, kind, cell, expected):
    assert values(read, kind, [cell]) == [expected]


@pytest.mark.parametrize(
    ("kind", "cell"),
    [
        *((int, cell) for cell in ("x", "1,5", "1.234", "-", "(1")),
        *((float, cell) for cell in ("1,2,3", "12%", "1 2", ".")),
        *((date, cell) for cell in ("31/31/2024", "2024-03-05 10:00", "5 Foo 2024")),
        (Moment, "2024-03-05 10:00 EST"),
        (bool, "maybe"),
    ],
)
def test_a_cell_of_another_type_is_passed_on_as_it_is(read, kind, cell):
    assert read(*column(kind, [cell])) == [{"key": "k", "value": cell}]


def test_a_later_value_settles_an_earlier_one(read):
    assert values(read, date, ["01/02/2024", "13/02/2024"]) == [date(2024, 2, 1), date(2024, 2, 13)]
    assert values(read, date, ["01/02/2024", "02/13/2024"]) == [date(2024, 1, 2), date(2024, 2, 13)]
    assert values(read, float, ["1.234", "7", "2,5", "1.234"], ";") == [1234, 7, 2.5, 1234]
    assert values(read, float, ["1,234", "2.5"]) == [1234, 2.5]


@pytest.mark.parametrize(
    ("kind", "cells", "delimiter", "flag"),
    [
        (date, ["2024-01-01", "01/02/2024"], ",", "--date-order"),
        (date, ["13/01/2024", "01/13/2024"], ",", "--date-order"),
        (date, ["2024-01-01", "24-01-15"], ",", "--date-order"),
        (float, ["1", "1,234"], ",", "--decimal"),
        (float, ["1", "1.234"], ";", "--decimal"),
        (float, ["1.234", "2,5"], "\t", "--decimal"),
        (int, ["1", "1.000"], ",", "--decimal"),
        (int, ["1", "1.51737E+12"], ",", "export it again"),
        (Moment, ["2024-01-01", "45293"], ",", "export it again"),
        *((Moment, ["1709640000", cell], ",", "in full") for cell in ("2024", "2024.03", "202403", "15032024")),
    ],
)
def test_an_ambiguous_value_is_refused_with_its_line_and_the_fix(read, kind, cells, delimiter, flag):
    records, error = read.outcome(*column(kind, cells, delimiter))
    assert len(records) == 1
    assert str(error).startswith(f"file.ambiguous: in.csv: line 3: {cells[1]!r}")
    assert flag in error.message


def test_flags_settle_ambiguous_values(read):
    assert values(read, date, ["01/02/03"], date_order="ymd") == [date(2001, 2, 3)]
    assert values(read, date, ["01/02/03"], date_order="mdy") == [date(2003, 1, 2)]
    assert values(read, float, ["1.234", "1,234"], decimal=",") == [1234, 1.234]


def test_pydantic_models_get_the_same_conversions(read):
    class Sale(pydantic.BaseModel):
        price: Decimal
        at: datetime | None

    (record,) = read.raw("Price;At\n1.234,50;13.02.2024 10:30\n", [Sale.model_json_schema()])
    sale = Sale.model_validate_json(record)
    assert (str(sale.price), sale.at) == ("1234.50", datetime(2024, 2, 13, 10, 30))
