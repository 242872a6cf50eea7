"""Checks the arguments of an operation on the session, and says which others it can share a submit with."""

from collections.abc import Callable
from typing import Any

from tasuki import texts
from tasuki.client.outbox import Route
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb


def send_route(relay: str) -> Route:
    return pb.VERB_SEND, checked_name(relay), "", None


def call_route(relay: str, output: str | None, timeout: float | None) -> Route:
    return pb.VERB_CALL, checked_name(relay), "" if output is None else checked_name(output), checked_timeout(timeout)


def run_route(verb: pb.Verb.ValueType, relay: str, timeout: float | None, deadline_seconds: float | None) -> Route:
    route = verb, checked_name(relay), "", checked_timeout(timeout)
    if deadline_seconds is None:
        return route
    return *route, ("deadline_seconds", checked_timeout(deadline_seconds, "deadline_seconds"))


def checked_name(name: str) -> str:
    # A name that cannot be encoded would fail the whole batch, and with it other callers' inputs.
    if isinstance(name, str) and name.isprintable():
        return name
    raise TasukiError("request.invalid", f"a relay or output is named by a printable string, not by {name!r:.100}.")


def checked_timeout(seconds: float | None, name: str = "timeout") -> float | None:
    if seconds is None or (isinstance(seconds, int | float) and 0 < seconds < 2**53):
        return seconds
    if seconds == float("inf"):
        return None
    raise TasukiError("request.invalid", f"{name} is {seconds!r}; it must be a number of seconds above zero, or None.")


def start_route(
    verb: pb.Verb.ValueType, kind: str, version: int, conversation: str | None, background: bool, timeout: float | None
) -> Route:
    route = verb, "", "", checked_timeout(timeout), ("kind", kind), ("version", version)
    if conversation is None and not background:
        return route
    return (
        *route,
        ("conversation", "" if conversation is None else texts.conversation(conversation)),
        ("background", bool(background)),
    )


def signal_route(name: str, dedupe_id: str | None) -> Route:
    more = ("name", texts.checked(name, "a signal's name")), ("dedupe_id", texts.optional(dedupe_id, "a dedupe_id"))
    return pb.VERB_SIGNAL, "", "", None, *more


def append_route(conversation: str, kind: str) -> Route:
    scope = "conversation", texts.conversation(conversation)
    return pb.VERB_APPEND, "", "", None, scope, ("name", texts.checked(kind, "an entry's kind"))


def build(kind: Callable[..., Any], /, **fields: object) -> Any:
    """A unary request."""
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:
        raise TasukiError("request.invalid", f"an argument is not valid ({error}): {fields!r:.300}") from None
