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
_is_comma_number = re.compile(r"-?(?:[1-9][0-9]*|0)(?:,[0-9]+)?").fullmatch
_is_rfc_date = re.compile(r"\d{4}-\d\d-\d\d").fullmatch
_is_rfc_date_time = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[-+]\d\d:\d\d)?").fullmatch
_is_year_first = re.compile(r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d)?").fullmatch
_IS_PLAIN = {None: _is_integer, ".": _is_point_number, ",": _is_comma_number}


def cell_encoder(field: Field, conventions: Conventions) -> Callable[[str], str]:
    """Each encoder tries the usual spelling first, because it runs for every cell."""
    kind, known = field.kind, conventions.known
    choices = {str(choice): dumps(choice, ensure_ascii=False) for choice in field.choices}

    def integer(text: str) -> str:
        if text.isdigit() and text.isascii() and text[0] != "0":
            return text
        return text if _is_integer(text) else respell_number(text.strip(), conventions, integer=True) or quote(text)

    def number(text: str) -> str:
        if _IS_PLAIN[known["decimal"]](text):
            digits = text.replace(",", ".")
        elif not (digits := respell_number(text.strip(), conventions, integer=False) or ""):
            return quote(text)
        # A Decimal travels as a string, because Pydantic reads a JSON number through a float.
        return f'"{digits}"' if kind == "decimal" else digits

    def date(text: str) -> str:
        return quote(text if _is_rfc_date(text) else respell_date(text.strip(), conventions, with_time=False) or text)

    def date_time(text: str) -> str:
        if _is_rfc_date_time(text):
            return quote(text)
        if _is_year_first(text):
            return quote(f"{text.replace('/', '-')}:00"[:19])
        return quote(respell_date(text.strip(), conventions, with_time=True) or text)

    def choice(text: str) -> str:
        if text in choices:
            return choices[text]
        alike = [value for name, value in choices.items() if name.casefold() == text.strip().casefold()]
        return alike[0] if len(alike) == 1 else quote(text)

    encoders: dict[str, Callable[[str], str]] = {
        **dict.fromkeys(("number", "decimal"), number),
        **dict.fromkeys(("array", "object"), _nested),
        "integer": integer,
        "date": date,
        "date-time": date_time,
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
