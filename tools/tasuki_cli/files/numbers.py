"""Respells a number as JSON writes it, digit for digit."""

import re

from tasuki_cli.files.conventions import Conventions
from tasuki_proto.errors import TasukiError

_SIGNED = re.compile(r"([-+(]?)[$€£¥]?\s?(-?)([0-9.,][0-9.,'\u2019\s]*?)([eE][-+]?[0-9]+)?\s?[$€£¥]?([-)]?)")
_ASCII = {0x2212: "-", 0x2013: "-"} | {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}  # Full-width forms.
_EITHER_MARK = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
# By decimal mark. Groups of two digits are India's.
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}(?:(?:[{group}'\u2019\s]\d{{3}})+|(?:,\d\d)+,\d{{3}}))(?:[{mark}](\d*))?")
    for mark, group in (".,", ",.")
}


def respell_number(text: str, conventions: Conventions, *, integer: bool) -> str | None:
    """Returns None for what is not a number, or not yet known to be one."""
    if not (found := _SIGNED.fullmatch(text.translate(_ASCII))):
        return None
    before, inner, digits, exponent, after = found.groups("")
    if (sign := before + inner + after) not in ("", "+", "-", "()") or not digits.strip(".,"):
        return None
    readings = {mark: reading for mark, pattern in _DIGITS.items() if (reading := pattern.fullmatch(digits))}
    mark: str | None = next(iter(readings), None)
    if _EITHER_MARK.fullmatch(digits):
        mark = digits[-4] if exponent else _choose_mark(digits, text, conventions, integer)
    if mark is None:
        return None
    whole, fraction = readings[mark].groups("")
    if integer and fraction.strip("0") and not exponent:  # Not an integer, so it proves nothing about the file.
        return None
    if len(readings) == 1 and not conventions.learn("decimal", mark, text):
        return None
    if integer and exponent.startswith("E+") and int(exponent[2:6]) >= 11 > len(fraction) > 0:
        remedy = "Format the column as a number with no decimals, and export it again."
        raise TasukiError("file.ambiguous", f"{text!r} is an integer that a spreadsheet has rounded. {remedy}")
    if integer and not fraction.strip("0"):
        fraction = ""
    whole = "".join(filter(str.isdigit, whole)).lstrip("0") or "0"
    return f"{'-' if sign in ('-', '()') else ''}{whole}{'.' if fraction else ''}{fraction}{exponent}"


def _choose_mark(digits: str, text: str, conventions: Conventions, integer: bool) -> str | None:
    """Settles 1.234 and 1,234. Semicolons are the sign of a country that writes decimal commas."""
    if conventions.known["decimal"] is None:
        separator, both_fit = digits[-4], not integer or digits.endswith("000")
        if separator == "." and conventions.delimiter != ";" and not integer:
            conventions.learn("decimal", ".", text)
        elif separator == "," and integer and (conventions.delimiter == "," or not both_fit):
            return "."
        elif separator == "." and not both_fit:
            return "," if conventions.delimiter == ";" else "."
    return conventions.ask("decimal", text)
