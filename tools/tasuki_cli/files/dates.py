"""Respells dates and times as RFC 3339. Each function returns None for what it does not recognise."""

import re
from datetime import UTC, date, datetime, timedelta

from tasuki_cli.files.conventions import Conventions
from tasuki_proto.errors import TasukiError

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: number for number, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_CLOCK = re.compile(
    r"(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?\s*(z|utc|gmt)?\s*(?:([-+]\d\d):?(\d\d)?)?", re.A
)
_CLOCK_START = re.compile(r"(?:t|,?\s+(?:at\s+)?)(?=\d\d?:)")
_NUMERIC = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)", re.A)
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:t?(\d\d)(\d\d)(\d\d)?(z?))?", re.A)
# A year, perhaps with its month, or a date with no separators.
_SHORT_DATE = re.compile(r"(?:19|20)\d\d(?:\.\d\d)?|\d{6,8}", re.A)
_WORDS = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    r"(?:(\d\d?)(?:st|nd|rd|th|\.)?[- /]?([a-z]+)|([a-z]+)\.?[- ](\d\d?)(?:st|nd|rd|th)?)[-.,/ ]+(\d{4}|\d\d)",
    re.A,
)


def respell_time(text: str) -> str | None:
    if not (found := _CLOCK.fullmatch(" ".join(text.lower().split()))):
        return None
    hour, minute, second, fraction, half, utc, zone_hours, zone_minutes = found.groups()
    if half and int(hour) <= 12:
        hour = str(int(hour) % 12 + (12 if half == "p" else 0))
    zone = f"{zone_hours}:{zone_minutes or '00'}" if zone_hours else "Z" if utc else ""
    return f"{hour:0>2}:{minute}:{second or '00'}{'.' + fraction if fraction else ''}{zone}"


def respell_date(text: str, conventions: Conventions, *, with_time: bool) -> str | None:
    lowered = " ".join(text.lower().split())
    if re.fullmatch(r"[1-7]\d{4}([.,]\d+)?", text):
        # The decoder would take it for seconds, and give a time on the first day of 1970.
        remedy = "Format the column as dates, and export it again."
        raise TasukiError("file.ambiguous", f"{text!r} looks like a spreadsheet's day number. {remedy}")
    if with_time and re.fullmatch(r"\d{13}", text):
        return (datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=int(text))).isoformat()
    if compact := _COMPACT.fullmatch(lowered):
        lowered = "{}-{}-{} {}:{}:{}".format(*compact.groups("00")) + (compact[7] or "")
    elif with_time and _SHORT_DATE.fullmatch(text):
        remedy = "Write the date in full, as in 2024-03-05."
        raise TasukiError("file.ambiguous", f"{text!r} may be a date, or Unix seconds in 1970. {remedy}")
    day_text, *clock_text = _CLOCK_START.split(lowered, maxsplit=1)
    clock = respell_time(clock_text[0]) if clock_text else "00:00:00"
    if clock is None or (day := _read_day(day_text, conventions)) is None:
        return None
    if with_time:
        return f"{day}T{clock}"
    return str(day) if re.match(r"00:00:00(\.0+)?(?![.\d])", clock) else None


def _read_day(text: str, conventions: Conventions) -> date | None:
    if found := _WORDS.fullmatch(text):
        return _day(found[5], _MONTHS.get(found[2] or found[3], 0), found[1] or found[4])
    if not (found := _NUMERIC.fullmatch(text)):
        return None
    first, separator, second, third = found.groups()
    if len(first) == 4 or conventions.known["date_order"] == "ymd":
        return _day(first, second, third)
    days = {"dmy": _day(third, second, first), "mdy": _day(third, first, second)}
    if separator == "-" and len(text) == 8 and len(third) == 2:  # Only here is a short year often first.
        days["ymd"] = _day(first, second, third)
    possible = {order: day for order, day in days.items() if day}
    if len(possible) == 1:
        ((order, day),) = possible.items()
        return day if conventions.learn("date_order", order, text) else None
    if len(set(possible.values())) < 2:
        return next(iter(possible.values()), None)
    if separator == "." and conventions.known["date_order"] is None:  # No country puts the month first with dots.
        conventions.learn("date_order", "dmy", text)
    return possible.get(conventions.ask("date_order", text) or "")


def _day(year: str, month: str | int, day: str) -> date | None:
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    try:
        return date(century + int(year), int(month), int(day)) if len(year) > 1 else None
    except ValueError:
        return None
