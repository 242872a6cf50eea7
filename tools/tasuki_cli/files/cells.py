"""Turns a cell's text into the JSON that its field's type accepts. What is not of that type is passed on as text."""

import re
from collections.abc import Callable
from json import dumps
from json.encoder import encode_basestring as quote

import msgspec

from tasuki_cli.files.conventions import Conventions
from tasuki_cli.files.dates import respell_date, respell_time
from tasuki_cli.files.fields import Field
from tasuki_cli.files.numbers import respell_number

_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), "true")
_BOOLEANS |= dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), "false")
_is_integer = re.compile(r"-?[1-9][0-9]*|0").fullmatch
_is_point_number = re.compile(r"-?(?:[1-9][0-9]*|0)(?:\.[0-9]+)?").fullmatch
_is_rfc_date = re.compile(r"\d{4}-\d\d-\d\d").fullmatch
_is_rfc_date_time = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?").fullmatch


def cell_encoder(field: Field, conventions: Conventions) -> Callable[[str], str]:
    kind, known = field.kind, conventions.known
    is_integer, is_decimal, with_time = kind == "integer", kind == "decimal", kind == "date-time"
    is_rfc = _is_rfc_date_time if with_time else _is_rfc_date
    choices = {str(choice): dumps(choice, ensure_ascii=False) for choice in field.choices}

    def number(text: str) -> str:
        is_plain = _is_integer(text) if is_integer or known["decimal"] != "." else _is_point_number(text)
        digits = text if is_plain else respell_number(text.strip(), conventions, integer=is_integer)
        # A Decimal travels as a string, because Pydantic reads a JSON number through a float.
        return quote(text) if digits is None else f'"{digits}"' if is_decimal else digits

    def date(text: str) -> str:
        return quote(text if is_rfc(text) else respell_date(text.strip(), conventions, with_time=with_time) or text)

    def choice(text: str) -> str:
        if text in choices:
            return choices[text]
        alike = [value for name, value in choices.items() if name.casefold() == text.strip().casefold()]
        return alike[0] if len(alike) == 1 else quote(text)

    encoders: dict[str, Callable[[str], str]] = {
        **dict.fromkeys(("integer", "number", "decimal"), number),
        **dict.fromkeys(("date", "date-time"), date),
        **dict.fromkeys(("array", "object"), _nested),
        "enum": choice,
        "time": lambda text: quote(respell_time(text) or text),
        "boolean": lambda text: _BOOLEANS.get(text.strip().lower()) or quote(text),
        "integer-or-string": lambda text: text if _is_integer(text) else quote(text),
    }
    return encoders.get(kind, quote)


def _nested(text: str) -> str:
    try:
        return msgspec.json.format(text, indent=-1)
    except (msgspec.DecodeError, RecursionError):
        return quote(text)
