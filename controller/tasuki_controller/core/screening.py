"""Bounds the names in a unary request, whatever its kind, before they reach a key, a cache or an error's text."""

from google.protobuf.message import Message

from tasuki_proto import limits
from tasuki_proto.conversations import OWN_CONVERSATION

# Fields that hold more than a name: a key of the store, and a path of several names.
_LONGER = {"after": 2 * limits.KEY_BYTES, "target": 4 * limits.KEY_BYTES}


def check(request: Message) -> None:
    for field, value in request.ListFields():
        if isinstance(value, str):
            value = (value.removeprefix(OWN_CONVERSATION) if field.name == "conversation" else value).encode()
        if isinstance(value, bytes) and len(value) > (most := _LONGER.get(field.name, limits.KEY_BYTES)):
            raise limits.exceeded(f"the {field.name} in the request", len(value), most)
