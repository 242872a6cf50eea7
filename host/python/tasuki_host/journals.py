"""Rebuilds a Cell's state from its log, migrating record by record, for each of the three kinds of tasklet."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from tasuki import values
from tasuki.definition import Definition
from tasuki.reference import Form, ReferenceJournal
from tasuki.reference.journal import dumped, loaded
from tasuki.reference.terms import Terms
from tasuki.state import Journal, State
from tasuki.state.changes import NAME_KEY
from tasuki_host import errors
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2 as pb

_decoder = msgspec.json.Decoder()


class Entry(NamedTuple):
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
        self.log: list[bytes] | None = None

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
    start = [entry for entry in log if entry.kind != pb.RECORD_KIND_CHANGES]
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
        data = _decoder.decode(values.encode(_migration(definition, "state", start[0])(start[0].schema_version, data)))
    return Journal(definition.state_from_json(data))


def _start_reference(definition: Definition, form: Form, key: str, start: list[Entry]) -> ReferenceJournal:
    state = definition.init_state(key)
    shape = form.states(state)
    if start and _is_own_snapshot(definition, start):
        state = loaded(shape, _data(start))
    elif start:
        data, is_declared = _data(start), not isinstance(shape, Terms)
        if start[0].kind == pb.RECORD_KIND_SNAPSHOT and not is_declared:
            data = loaded(Terms(shape.where), data)
        if start[0].schema_version != definition.schema_version:
            data = _migration(definition, "state", start[0])(start[0].schema_version, data)
        if hasattr(definition.tasklet, "state_from_json") or type(shape) is Terms:
            state = definition.state_from_json(data)
        else:
            state = loaded(shape, _decoder.decode(values.encode(data)) if is_declared else dumped(Terms(""), data))
    return ReferenceJournal(form, shape, state)


def _migrated_changes(definition: Definition, entry: Entry) -> bytes:
    migrate, version, form = _migration(definition, "change", entry), entry.schema_version, definition.form
    records = []
    for data in _decoder.decode_lines(entry.data):
        if form and isinstance(form.changes, Terms):
            data = dumped(form.changes, migrate(version, loaded(form.changes, data)))
        elif form:
            data = migrate(version, data)
            # Plain data is left for the declared type to read.
            data = data if isinstance(data, dict | list) else dumped(form.changes, data)
        else:
            match migrate(version, {"name": data.pop(NAME_KEY), "args": data}):
                case {"name": str(name), "args": dict(arguments)}:
                    data = {NAME_KEY: name, **arguments}
                case other:
                    raise ValueError(f'migrate_change returned {other!r:.200}, not {{"name": ..., "args": {{...}}}}')
        records.append(values.encode(data))
    return b"\n".join(records)


def _migration(definition: Definition, thing: str, entry: Entry) -> Callable[[int, Any], Any]:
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
