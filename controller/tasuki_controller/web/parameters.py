"""Query parameters and headers. Each is declared once, for both reading it and documenting it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from aiohttp import web

from tasuki_controller.web.errors import invalid
from tasuki_proto import limits, topology

T = TypeVar("T")
Schema = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Form(Generic[T]):
    # Raises ValueError.
    parse: Callable[[str], T]
    expected: str
    schema: Schema


@dataclass(frozen=True, slots=True)
class Parameter(Generic[T]):
    name: str
    form: Form[T]
    default: T
    description: str
    place: str = "query"

    def of(self, request: web.Request) -> T:
        text = (request.query if self.place == "query" else request.headers).get(self.name)
        if text is None:
            return self.default
        try:
            return self.form.parse(text)
        except ValueError:
            raise invalid(f"{self.name} is {text!r:.100}; it must be {self.form.expected}.") from None


def checked_text(text: str) -> str:
    """aiohttp turns bytes that are not UTF-8 into surrogates, which protobuf refuses."""
    try:
        text.encode()
    except UnicodeError:
        raise invalid(f"{text!r:.100} is not UTF-8.") from None
    limits.check_key("a name or id", text)
    return text


def _flag(text: str) -> bool:
    return bool(("false", "true").index(text))


def _seconds(text: str) -> float:
    if not 0 < (seconds := float(text)) <= topology.LONGEST_SECONDS:
        raise ValueError
    return seconds


def _offset(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) < 2**63):
        raise ValueError
    return int(text)


_TEXT = Form(checked_text, "text", {"type": "string"})
_FLAG = Form(_flag, "true or false", {"type": "boolean"})
_SECONDS: Form[float | None] = Form(
    _seconds,
    "a number of seconds above zero, and at most 100 years",
    {"type": "number", "exclusiveMinimum": 0, "maximum": topology.LONGEST_SECONDS},
)
_OFFSET: Form[int | None] = Form(_offset, "an offset", {"type": "integer", "minimum": 0, "maximum": 2**63 - 1})

KEY = Parameter("Idempotency-Key", _TEXT, "", "The id, which makes a repeat safe.", "header")
LAST_EVENT = Parameter("Last-Event-ID", _OFFSET, None, "Go on after this offset. Overrides `start`.", "header")
TIMEOUT = Parameter("timeout", _SECONDS, None, "Seconds to wait. The work goes on after a timeout.")
CALL_TIMEOUT = replace(TIMEOUT, default=30)
OUTPUT = Parameter("output", _TEXT, "out", "The output whose values are the answer. Empty to collect none.")
DEADLINE = Parameter("deadline", _SECONDS, None, "Seconds after which the run is undone, in place of the relay's own.")
WAIT = Parameter("wait", _FLAG, False, "Answer only once there is an outcome.")
RUN_WAIT = replace(WAIT, default=True)
CONVERSATION = Parameter("conversation", _TEXT, "", "The conversation that owns the task. Default: one of its own.")
BACKGROUND = Parameter("background", _FLAG, False, "The task does not keep its conversation from being idle.")
FORCE = Parameter("force", _FLAG, False, "End as `orphaned`, with no cleanup, whatever no host can run.")
START = Parameter(
    "start", _OFFSET, None, "The first offset. Default: the reader's cursor, else the oldest that is kept."
)
READER = Parameter("reader", _TEXT, "", "Names a cursor, which `Last-Event-ID` and the RPC `MoveCursor` move.")
FOLLOW = Parameter("follow", _FLAG, True, "Wait for more records, instead of ending at the last.")
