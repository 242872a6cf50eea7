"""How a reason is put to an operator."""

from collections.abc import Iterator

from tasuki_proto.quoting import shell_word
from tasuki_proto.v1 import admin_pb2 as pb
from tasuki_proto.wire import Failure, to_wire

Findings = Iterator[pb.Finding]


def finding(
    cause: str, subject: str, message: str, remedy: str = "", error: Failure | None = None, until_ms: int | None = None
) -> pb.Finding:
    failure = to_wire(error) if error else None
    return pb.Finding(cause=cause, subject=subject, message=message, remedy=remedy, error=failure, until_ms=until_ms)


def command(verb: str, *arguments: str) -> str:
    """One that can be pasted into a shell, whatever users' names and keys hold."""
    end_of_flags = ["--"] if any(argument.startswith("-") for argument in arguments) else []
    return f"`{' '.join(['tasuki', verb, *end_of_flags, *map(shell_word, arguments)])}`"


def count(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def span(ms: float) -> str:
    seconds = max(0, ms) / 1000
    for unit, length in ("days", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.1f} s"
