"""The W3C `traceparent`, as both ends read it. Nothing here needs OpenTelemetry."""

import re

# How many inputs of one `send_many` are traced.
MANY_INPUTS = 64

# A later version may add fields.
_FORM = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")
_LENGTH = 55


def is_valid(text: str) -> bool:
    return bool(_FORM.fullmatch(text)) and (len(text) == _LENGTH or not text.startswith("00"))


def sampled(text: str) -> str:
    """As version 00, if it is well formed and sampled. Otherwise empty."""
    return "00" + text[2:_LENGTH] if text and is_valid(text) and int(text[_LENGTH - 1], 16) & 1 else ""


def unsampled(traceparent: str) -> str:
    return traceparent[:-2] + "00"


def spell(trace_id: int, span_id: int, flags: int) -> str:
    return f"00-{trace_id:032x}-{span_id:016x}-{flags:02x}"


def parse(traceparent: str) -> tuple[int, int, int]:
    """The trace id, span id and flags of one that is valid."""
    _, trace_id, span_id, flags, *_ = traceparent.split("-")
    return int(trace_id, 16), int(span_id, 16), int(flags, 16)
