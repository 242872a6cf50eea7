"""Checks the ids and names that users give, before they reach a message that others share."""

from tasuki_proto import limits
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_proto.errors import TasukiError


def checked(text: object, what: str, most_bytes: int = limits.KEY_BYTES) -> str:
    if not (isinstance(text, str) and text):
        raise TasukiError("request.invalid", f"{what} is a string that is not empty; this is {text!r:.100}.")
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeError as error:
        raise TasukiError("request.invalid", f"{what} is not valid text: {error}") from None
    if size > most_bytes:
        raise limits.exceeded(what, size, most_bytes)
    return text


def optional(text: object, what: str) -> str:
    return "" if text is None else checked(text, what)


def conversation(id: object) -> str:
    """A task's own has a prefix, and then an id of any legal length."""
    is_own = isinstance(id, str) and id.startswith(OWN_CONVERSATION)
    return checked(id, "a conversation's id", limits.KEY_BYTES + len(OWN_CONVERSATION) * is_own)
