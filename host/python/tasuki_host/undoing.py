"""Reads the inputs of a batch that go to `compensate` and `reconcile`."""

from typing import Any, NamedTuple

import msgspec

from tasuki.definition import HOOKS, Definition, Undo
from tasuki_host.errors import UnfitHook
from tasuki_proto.v1 import host_pb2 as pb


class HookBody(NamedTuple):
    """Takes the place of a body in its batch."""

    hook: pb.Hook.ValueType
    body: bytes

    @property
    def name(self) -> str:
        return "compensate" if self.hook == pb.HOOK_COMPENSATE else "reconcile"


class _Compensation(msgspec.Struct):
    inputs: list[msgspec.Raw]
    outputs: msgspec.Raw


_decode_compensation = msgspec.json.Decoder(_Compensation).decode


def decode(definition: Definition, body: bytes | HookBody) -> Any:
    if not isinstance(body, HookBody):
        return definition.decode(body)
    name = body.name
    if name not in definition.undo_decoders:
        raise UnfitHook(
            f"this is a call of {name}, which the tasklet no longer has. Retry the run to go on without it."
        )
    argument = bytes(_decode_compensation(body.body).outputs) if name == "compensate" else body.body
    try:
        return Undo(name, definition.undo_decoders[name](argument))
    except Exception as error:
        raise UnfitHook(f"{name}'s {HOOKS[name]} cannot be read as its annotation says: {error}") from None


def handler_name(body: bytes | HookBody) -> str:
    return body.name if isinstance(body, HookBody) else "run"


def inputs(definition: Definition, body: bytes | HookBody) -> list[Any]:
    if isinstance(body, HookBody) and body.hook == pb.HOOK_COMPENSATE:
        return [definition.decode(bytes(each)) for each in _decode_compensation(body.body).inputs]
    return [definition.decode(body.body if isinstance(body, HookBody) else body)]
