"""Spells values for people."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from tasuki_proto.tracebacks import headline

if TYPE_CHECKING:
    from tasuki_proto.wire import Failure

_BRIEF_CHARACTERS = 100


def moment(ms: int | None) -> str | None:
    if ms is None:
        return None
    try:
        return when(datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=ms))
    except OverflowError:
        return f"{ms} ms"


def when(time: datetime | None) -> str | None:
    return time.isoformat(timespec="seconds").replace("+00:00", "Z") if time else None


def key(text: str | None) -> str | None:
    """Quoted where it could be taken for another key, or for none."""
    return repr(text) if text is not None and (text in ("", "-") or text != text.strip()) else text


def counts(numbers: Mapping[str, int] | None) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in (numbers or {}).items() if number)


def value(data: object) -> str:
    import msgspec

    return msgspec.json.encode(data).decode()


def brief(text: str) -> str:
    return text if len(text) <= _BRIEF_CHARACTERS else text[: _BRIEF_CHARACTERS - 3] + "..."


def error(failure: "Failure | None") -> list[str]:
    return f"{failure.code}: {failure.message}".rstrip().split("\n") if failure else []


def gist(failure: "Failure | None") -> str | None:
    return one_line(failure.code, failure.message) if failure else None


def one_line(code: str, message: str) -> str:
    return brief(f"{code}: {headline(message)}")
