"""Reads the inputs of a batch that go to `compensate` and `reconcile`."""

from typing import Any, NamedTuple

import msgspec

from tasuki.definition import Definition, Undo
from tasuki_proto.v1 import host_pb2 as pb


class HookBody(NamedTuple):
    """Takes the place of a body in its batch."""

    hook: pb.Hook.ValueType
    body: bytes


class _Compensation(msgspec.Struct):
    inputs: list[msgspec.Raw]
    outputs: msgspec.Raw


_decode_compensation = msgspec.json.Decoder(_Compensation).decode


def decode(definition: Definition, body: bytes | HookBody) -> Any:
    if not isinstance(body, HookBody):
        return definition.decode(body)
    name = "compensate" if body.hook == pb.HOOK_COMPENSATE else "reconcile"
    if name not in definition.undo_decoders:
        raise ValueError(f"this is a call of {name}, which the tasklet no longer has")
    argument = bytes(_decode_compensation(body.body).outputs) if name == "compensate" else body.body
    return Undo(name, definition.undo_decoders[name](argument))


def inputs(definition: Definition, body: bytes | HookBody) -> list[Any]:
    if isinstance(body, HookBody) and body.hook == pb.HOOK_COMPENSATE:
        return [definition.decode(bytes(each)) for each in _decode_compensation(body.body).inputs]
    return [definition.decode(body.body if isinstance(body, HookBody) else body)]
