"""A tasklet's options, and how they are read into what the controller is told."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from enum import Enum
from typing import Any, Literal, TypedDict
from uuid import UUID

from google.protobuf.message import Message

from tasuki import routing, schemas
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import topology_pb2 as pb


@dataclass(frozen=True, slots=True)
class Retry:
    """Up to `attempts` in all. The wait starts at `initial_seconds` and doubles, with jitter, up to `max_seconds`."""

    attempts: int = 5
    initial_seconds: float = 0.1
    max_seconds: float = 30


class Options(TypedDict, total=False):
    name: str
    key_by: str | None
    cell_keys: Sequence[str | int | UUID | Enum]
    concurrency: int
    retry: Retry
    compensate_retry: Retry
    timeout_seconds: float
    on_failure: Literal["dead_letter", "hold"]
    mailbox_capacity: int
    max_cells: int
    idle_ttl_seconds: int | None
    compact_after_bytes: int
    schema_version: int
    min_readable_schema_version: int
    logical_clock: bool
    max_timers_per_cell: int
    max_lateness_seconds: float
    watermark_idle_seconds: float | None


_RETRIES = "retry", "compensate_retry"
# The options that are fields of the message under the same name.
_DIRECT = [name for name in Options.__annotations__ if name not in ("key_by", "cell_keys", "on_failure", *_RETRIES)]


def read_option(source: Any, name: str) -> Any:
    """In the reference form, an option may be a method with no arguments."""
    value = getattr(source, name, None)
    return value() if callable(value) and not isinstance(source, type) else value


def read_options(source: Any, spec: pb.Tasklet, owner: str, input_type: Any) -> Iterator[TasukiError]:
    given = {name: read_option(source, name) for name in _DIRECT}
    if given["mailbox_capacity"] is None and (text := os.environ.get("TASUKI_MAILBOX_CAPACITY")):
        if text.isdecimal():
            given["mailbox_capacity"] = int(text)
        else:
            yield topology.invalid(owner, f"TASUKI_MAILBOX_CAPACITY is {text!r}; it must be a whole number")
    for option in _RETRIES:
        retry = read_option(source, option)
        if isinstance(retry, Retry):
            given |= {f"{option}_{name}": value for name, value in asdict(retry).items()}
        elif retry is not None:
            yield topology.invalid(owner, f"{option} is {retry!r}; write {option}=Retry(attempts=...)")
    yield from set_options(spec, given, owner)

    on_failure = read_option(source, "on_failure")
    spec.hold_on_failure = on_failure == "hold"
    if on_failure not in (None, "dead_letter", "hold"):
        yield topology.invalid(owner, f"on_failure is {on_failure!r}; it must be 'dead_letter' or 'hold'")
    yield from _read_keys(source, spec, owner, input_type)


def set_options(spec: Message, given: dict[str, Any], owner: str) -> Iterator[TasukiError]:
    """Set the fields of those names. None leaves one at its default."""
    for name, value in given.items():
        try:
            if value is not None:
                setattr(spec, name, value)
        except (TypeError, ValueError):
            yield topology.invalid(owner, f"{name} is {value!r}; it must be {_kind_of(spec, name)}")


def _kind_of(spec: Message, name: str) -> str:
    field = spec.DESCRIPTOR.fields_by_name[name]
    kinds = {field.TYPE_STRING: "a string", field.TYPE_DOUBLE: "a number", field.TYPE_BOOL: "True or False"}
    return kinds.get(field.type, "a whole number above 0")


def _read_keys(source: Any, spec: pb.Tasklet, owner: str, input_type: Any) -> Iterator[TasukiError]:
    key_by = read_option(source, "key_by")
    if isinstance(key_by, str) and all(key_by.split(".")):
        spec.key_by.extend(schemas.json_path(input_type, key_by.split(".")))
    elif key_by is not None:
        yield topology.invalid(owner, f"key_by is {key_by!r}; it must be the name of a field")
    cell_keys = read_option(source, "cell_keys") or ()
    spelt = list(map(routing.spell, cell_keys)) if isinstance(cell_keys, list | tuple | range) else [None]
    if None in spelt:
        yield topology.invalid(owner, f"cell_keys is {cell_keys!r:.100}; it must be a list of str, int or UUID")
    else:
        spec.cell_keys.extend(key for key in dict.fromkeys(spelt) if key is not None)
