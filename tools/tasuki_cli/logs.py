"""What a log record says of its span, and its form as JSON."""

import json
import logging
from datetime import UTC, datetime
from enum import StrEnum

from tasuki_proto import tracing

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class LogFormat(StrEnum):
    text = "text"
    json = "json"


class LogLevel(StrEnum):
    debug = "debug"
    info = "info"
    warning = "warning"
    error = "error"


def add_span(record: logging.LogRecord) -> bool:
    """A filter that gives every record `trace_id` and `span_id`, which are empty outside a span."""
    _, trace_id, span_id, _ = (tracing.current() or "---").split("-")
    vars(record).setdefault("trace_id", trace_id)
    vars(record).setdefault("span_id", span_id)
    return True


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        if record.stack_info:
            fields["stack"] = record.stack_info
        for name, value in vars(record).items():
            if name not in _STANDARD and (name not in ("trace_id", "span_id") or value):
                fields.setdefault(name, _as_json(value))
        return json.dumps(fields, default=str)


def _as_json(value: object) -> object:
    try:
        json.dumps(value, default=str, allow_nan=False)
    except (TypeError, ValueError):
        return repr(value)
    return value


def include_others() -> None:
    """Have other loggers write as Tasuki's do, unless the app, which is loaded by now, has set logging up itself."""
    root, own = logging.getLogger(), logging.getLogger("tasuki")
    for handler in root.handlers:
        handler.addFilter(add_span)
    if not root.handlers:
        root.setLevel(own.level)
        for handler in own.handlers:
            root.addHandler(handler)
