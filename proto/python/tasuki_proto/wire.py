"""Errors as messages and back. Apart from `errors`, so that raising one does not load protobuf."""

from typing import Protocol

from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import common_pb2


class Failure(Protocol):
    """A `TasukiError`, or a stored record of one."""

    code: str
    message: str


def to_wire(failure: Failure) -> common_pb2.Error:
    return common_pb2.Error(code=failure.code, message=failure.message)


def from_wire(error: common_pb2.Error) -> TasukiError:
    return TasukiError(error.code, error.message)
