"""Checks the ids and names that users give, before they reach a message that others share."""

from tasuki_proto import limits
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_proto.errors import TasukiError


def checked(text: object, what: str) -> str:
    if not (isinstance(text, str) and text):
        raise TasukiError("request.invalid", f"{what} is a string that is not empty; this is {text!r:.100}.")
    try:
        size = len(text) if text.isascii() else len(text.encode())
    except UnicodeError as error:
        raise TasukiError("request.invalid", f"{what} is not valid text: {error}") from None
    if size > limits.KEY_BYTES + len(OWN_CONVERSATION) * text.startswith(OWN_CONVERSATION):
        raise limits.exceeded(what, size, limits.KEY_BYTES)
    return text


def optional(text: object, what: str) -> str:
    return "" if text is None else checked(text, what)
