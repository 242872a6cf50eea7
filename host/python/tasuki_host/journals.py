"""Rebuilds a Cell's state from its log, migrating record by record, for each of the three kinds of tasklet."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from tasuki import values
from tasuki.definition import Definition
from tasuki.reference import Form, ReferenceJournal
from tasuki.reference.terms import Attributes, Terms
from tasuki.state import Journal, State
from tasuki.state.changes import NAME_KEY
from tasuki.state.guard import Log
from tasuki.state.shape import Misfit, Shape, dumped, loaded
from tasuki_host import errors
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb

_decoder = msgspec.json.Decoder()


class Entry(msgspec.Struct, gc=False):
    kind: pb.RecordKind.ValueType
    schema_version: int
    change_seq: int
    data: bytes


class Scratch:
    """Stands in for the journal of a tasklet that records no changes."""

    __slots__ = ("log", "state")
    undo: list[object] = []
    broken = False

    def __init__(self, state: Any) -> None:
        self.state = state
        self.log: Log | None = None

    def apply(self, change: object) -> Any:
        raise TasukiError("handler.invalid", "ctx.apply needs a tasklet with a State, or with apply_change.")

    def rollback(self) -> bool:
        return True

    def snapshot(self) -> bytes:
        return b"null"

    to_json = snapshot


AnyJournal = Journal | ReferenceJournal | Scratch


def restore(definition: Definition, key: str, log: list[Entry], change_seq: int) -> AnyJournal:
    """Raises whatever user code raises."""
    start = log and [entry for entry in log if entry.kind != pb.RECORD_KIND_CHANGES]
    journal: Journal | ReferenceJournal
    if definition.form:
        journal = _start_reference(definition, definition.form, key, start)
    elif definition.state_type:
        journal = _start_state(definition, definition.state_type, key, start)
    else:
        return Scratch(definition.state_from_json(_data(start)) if start else definition.init_state(key))

    folded = start[0].change_seq if start else 0
    for entry in log[len(start) :]:
        is_old = entry.schema_version != definition.schema_version
        folded += journal.fold(_migrated_changes(definition, entry) if is_old else entry.data)
    if folded != change_seq:
        raise ValueError(f"the log has {folded} changes, not {change_seq}")
    if isinstance(journal, ReferenceJournal) and len(log) > len(start):
        journal.checkpoint()
    return journal


def _data(start: list[Entry]) -> Any:
    return _decoder.decode(b"".join(entry.data for entry in start))


def _as_json(migrated: Any) -> Any:
    return _decoder.decode(values.encode(migrated, any_size=True))


def _is_own_snapshot(definition: Definition, start: list[Entry]) -> bool:
    """Such a snapshot is read just as it was written, whatever `state_from_json` makes of other JSON."""
    return start[0].kind == pb.RECORD_KIND_SNAPSHOT and start[0].schema_version == definition.schema_version


def _start_state(definition: Definition, state_type: type[State], key: str, start: list[Entry]) -> Journal:
    if not start:
        return Journal(definition.init_state(key))
    data = _data(start)
    if _is_own_snapshot(definition, start):
        return Journal.resume(state_type, data)
    if start[0].schema_version != definition.schema_version:
        data = _as_json(_migration(definition, "state", start[0])(start[0].schema_version, data))
    return Journal(definition.state_from_json(data))


def _start_reference(definition: Definition, form: Form, key: str, start: list[Entry]) -> ReferenceJournal:
    state = definition.init_state(key)
    shape = form.states(state)
    try:
        return ReferenceJournal(form, shape, _reference_state(definition, shape, state, start) if start else state)
    except Misfit as misfit:
        raise misfit.unreadable(shape.where) from None


def _reference_state(definition: Definition, shape: Shape, first: Any, start: list[Entry]) -> Any:
    data = _data(start)
    if _is_own_snapshot(definition, start):
        return shape.completed(shape.stored(data), first) if isinstance(shape, Attributes) else loaded(shape, data)
    if start[0].kind == pb.RECORD_KIND_SNAPSHOT and isinstance(shape, Terms):
        data = loaded(Terms(shape.where), data)
    if start[0].schema_version != definition.schema_version:
        data = _migration(definition, "state", start[0])(start[0].schema_version, data)
    if hasattr(definition.tasklet, "state_from_json") or type(shape) is Terms:
        return definition.state_from_json(data)
    if isinstance(shape, Attributes):
        return data if type(data) is shape.cls else shape.completed(data, first)
    return loaded(shape, _declared_data(shape, data))


def _declared_data(shape: Shape, value: Any) -> Any:
    """A migration may return JSON data, or a value of the declared type, whose JSON alone may lack its tags."""
    with suppress(TasukiError):
        if (data := _as_json(value)) == value:
            return data
    try:
        return shape.dump(value, 0)
    except Misfit:
        return _as_json(value)


def _migrated_changes(definition: Definition, entry: Entry) -> bytes:
    migrate, version, form = _migration(definition, "change", entry), entry.schema_version, definition.form
    records = []
    for data in _decoder.decode_lines(entry.data):
        if form and isinstance(form.changes, Terms):
            data = dumped(form.changes, migrate(version, loaded(form.changes, data)))
        elif form:
            data = _declared_data(form.changes, migrate(version, data))
        else:
            match migrate(version, {"name": data.pop(NAME_KEY), "args": data}):
                case {"name": str(name), "args": dict(arguments)}:
                    data = {NAME_KEY: name, **arguments}
                case other:
                    raise ValueError(f'migrate_change returned {other!r:.200}, not {{"name": ..., "args": {{...}}}}')
        records.append(values.encode(data, any_size=True))
    return b"\n".join(records)


def _migration(definition: Definition, thing: str, entry: Entry) -> Callable[[int, Any], Any]:
    floor = definition.spec.min_readable_schema_version or definition.schema_version
    if not floor <= entry.schema_version <= definition.schema_version:
        code = "schema.too_old" if entry.schema_version < floor else "schema.too_new"
        readable = f"this host reads {floor} to {definition.schema_version}"
        raise TasukiError(code, f"it has a {thing} of schema version {entry.schema_version}, and {readable}.")
    migrate = getattr(definition.tasklet, f"migrate_{thing}", None)
    name = f"migrate_{thing}({entry.schema_version}, ...)"
    if migrate is None:
        message = f"it has a {thing} of schema version {entry.schema_version}. Give the tasklet a migrate_{thing}."
        raise TasukiError("schema.migration_refused", message)

    def checked(version: int, data: Any) -> Any:
        try:
            migrated = migrate(version, data)
        except Exception as error:
            raise TasukiError("schema.migration_refused", f"{name} raised:\n{errors.describe(error)}") from None
        if migrated is None and data is not None:
            raise TasukiError("schema.migration_refused", f"{name} returned None. Return the {thing}.")
        return migrated

    return checked
