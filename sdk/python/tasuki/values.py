"""Inputs and outputs as JSON. A value that JSON would alter is refused, naming the field."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, get_args, get_origin

import msgspec

from tasuki.defaults import filling
from tasuki.state import State, plain
from tasuki.state.records import is_model as is_model
from tasuki.task_id import TaskId, typed_id
from tasuki_proto import limits, nesting
from tasuki_proto.errors import TasukiError

_UNENCODABLE = (TypeError, ValueError, OverflowError, RecursionError, msgspec.EncodeError)
# In MessagePack: a float whose exponent is all ones. Other bytes can look the same, so a match is only a hint.
_MAYBE_NOT_FINITE = re.compile(rb"\xcb[\x7f\xff][\xf0-\xff]").search


def is_task_id(kind: object) -> bool:
    return (get_origin(kind) or kind) is TaskId


def _to_builtin(value: Any) -> object:
    if isinstance(value, State):
        return plain(value)
    if is_model(type(value)):
        return value.model_dump(mode="json", by_alias=True)
    for kind in str, int, float:
        if isinstance(value, kind):
            return kind(value)
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def _to_floats(value: Any) -> object:
    """Keeps the floats in a value as they are. Pydantic's JSON mode would turn NaN into None."""
    if isinstance(value, State):
        return plain(value)
    if is_model(type(value)):
        return value.model_dump()
    return float(value) if isinstance(value, float) else None


_json = msgspec.json.Encoder(enc_hook=_to_builtin).encode
_msgpack = msgspec.msgpack.Encoder(enc_hook=_to_floats).encode


def encode(value: object, any_size: bool = False, what: str = "the value") -> bytes:
    try:
        body = _json(value)
    except _UNENCODABLE as error:
        raise _refusal(value, _unwritable) or TasukiError("value.invalid", f"the value is not JSON: {error}") from None
    # msgspec writes NaN and infinity as null. No shorter text can nest too deeply.
    if len(body) > 2 * limits.NESTING or body.find(b"null") >= 0:
        _check(value, body, any_size, what)
    return body


def _check(value: object, body: bytes, any_size: bool, what: str) -> None:
    if len(body) > limits.VALUE_BYTES and not any_size:
        raise limits.exceeded(what, len(body), limits.VALUE_BYTES)
    if nesting.is_too_deep(body):
        raise nesting.too_deep(what, body)
    if b"null" in body:
        try:
            suspect = bool(_MAYBE_NOT_FINITE(_msgpack(value)))
        except _UNENCODABLE:
            suspect = True
        if suspect and (error := _refusal(value, _not_finite)):
            raise error


def _not_finite(value: object) -> str | None:
    if isinstance(value, float) and not math.isfinite(value):
        return f"is {value}, which JSON cannot carry. Use None or a string."
    return None


def _unwritable(value: object) -> str | None:
    try:
        _json(value)
    except _UNENCODABLE as error:
        return f"cannot be written as JSON: {error}. Convert it first."
    return None


def _refusal(
    value: object, complain: Callable[[object], str | None], path: str = "value", depth: int = 0
) -> TasukiError | None:
    """Find the first, innermost part of `value` that there is a complaint about."""
    if depth > limits.NESTING:
        return nesting.too_deep("the value")
    for step, part in _parts(value):
        if error := _refusal(part, complain, f"{path}{step}", depth + 1):
            return error
    complaint = complain(value)
    return TasukiError("value.invalid", f"{path} {complaint}") if complaint else None


def _parts(value: Any) -> Iterable[tuple[str, object]]:
    if isinstance(value, Mapping):
        return ((f"[{key!r:.100}]", part) for key, part in value.items())
    if isinstance(value, list | tuple | set | frozenset):
        return ((f"[{index}]", part) for index, part in enumerate(value))
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value)
    elif dataclasses.is_dataclass(type(value)):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, State) or is_model(type(value)):
        dumped = _to_floats(value)
        if not isinstance(dumped, dict):
            return [("", dumped)]
        fields = dumped
    else:
        return ()
    return ((f".{name}", part) for name, part in fields.items())


def from_builtin(kind: Any, data: object) -> object:
    if kind is object:
        return data
    if is_model(kind):
        return kind.model_validate(data)
    if is_task_id(kind):
        if not isinstance(data, str):
            raise TypeError(f"Expected a task's id, got `{type(data).__name__}`")
        return typed_id(data, next(iter(get_args(kind)), Any))
    raise TypeError(f"{kind!r} cannot be read from JSON")


def decoder(kind: Any, *, strict: bool = False) -> Callable[[bytes], Any]:
    """Reads JSON as `kind`. Unknown fields are ignored, and unless `strict`, "66" is an int."""
    if is_model(kind):
        return kind.model_validate_json  # type: ignore[no-any-return]
    return filling(msgspec.json.Decoder(kind, strict=strict, dec_hook=from_builtin).decode, kind)


_cached_decoder = lru_cache(maxsize=256)(decoder)


def decode_all(bodies: Iterable[bytes], kind: Any) -> list[Any]:
    try:
        return list(map(_cached_decoder(kind), bodies))
    except (TypeError, ValueError) as error:
        raise TasukiError("value.invalid", f"a value cannot be read as {kind!r}: {error}") from None


def decode(body: bytes, kind: Any = Any) -> Any:
    return decode_all([body], kind)[0]
