"""The host's handle on one Cell's State: where its changes are logged, undone, folded and written out."""

import threading
from typing import Any

import msgspec

from tasuki.state.base import State, from_data, set_guard
from tasuki.state.changes import NAME_KEY
from tasuki.state.guard import PRISTINE, UNHOSTED, Guard
from tasuki.state.shape import unreadable
from tasuki_proto.errors import TasukiError

CODEC = "python-json/1"

_encode = msgspec.json.Encoder().encode
_claiming = threading.Lock()


class Journal(Guard):
    """Owns `state`. One thread uses it at a time.

    `log` is the host's list while a handler runs, and None otherwise; each change appends one record to it. `undo`
    holds all there is to roll back, so clearing it accepts the changes so far. Once `broken`, the state is not to be
    trusted.
    """

    __slots__ = ("_origin", "state")
    state: Any

    def __init__(self, state: Any) -> None:
        self.log = None
        self.undo = []
        self.broken = self.changing = False
        self.pending = None
        self.state = state
        # The state as it was handed over, or None for the defaults. An `init_state` may return one instance for
        # every key, and later Cells must not start from what the first has made of it.
        self._origin: bytes | None = None
        if self.state._tasuki_guard is PRISTINE:
            set_guard(state, self)
        else:
            self._claim()

    @classmethod
    def resume(cls, state_type: type[State], data: Any) -> "Journal":
        """Goes on from the decoded JSON of a snapshot."""
        state = from_data(state_type, data)
        set_guard(state, PRISTINE)
        return cls(state)

    def release(self) -> None:
        """Frees the state now. It refers back to this, and so do its containers, so the collector would be slow to."""
        state, self.state = self.state, None
        if self._origin is None:
            state.__dict__.clear()

    def apply(self, change: Any) -> Any:
        """Makes a change that is given as `{"name": ..., "args": {...}}`, and returns the state."""
        match change:
            case {"name": str(name), "args": dict(arguments)} if name in self.state._tasuki_schema.changes:
                getattr(self.state, name)(**arguments)
                return self.state
        message = (
            f'{change!r:.200} is not {{"name": ..., "args": {{...}}}} for a change of {type(self.state).__name__}.'
        )
        raise TasukiError("handler.invalid", f"{message} Call the change's method instead.")

    def _claim(self) -> None:
        with _claiming:
            holder = self.state._tasuki_guard
            if isinstance(holder, Journal):
                self._origin = holder._origin
                self.state = from_data(type(self.state), msgspec.json.decode(self._origin or b"{}"))
            else:
                assert holder is UNHOSTED, "a State can't be handed to a host from inside one of its changes"
                self._origin = self.to_json()
            set_guard(self.state, self)

    def rollback(self) -> bool:
        """Undoes everything in `undo`. If this returns False, restore the state from storage."""
        if not self.broken:
            self.unwind(0)
        return not self.broken

    def fold(self, data: bytes) -> int:
        """Applies a concatenation of records, which can't be rolled back, and returns how many there were."""
        if not data:
            return 0
        state, undo = self.state, self.undo
        records = self._decode(data)
        self.changing = True
        try:
            for record in records:
                record.apply(state)
                if self.pending is not None:
                    self.adopt_pending()
                undo.clear()
        except BaseException as error:
            self.broken = True
            self.pending = None
            if not isinstance(error, Exception) or (
                isinstance(error, TasukiError) and error.code == "state.unreadable"
            ):
                raise
            name = f"{type(state).__name__}.{type(record).__name__}"
            raise unreadable(f"the change {name} raised {type(error).__name__}: {error}") from error
        finally:
            self.changing = False
        return len(records)

    def to_json(self) -> bytes:
        """The whole state as a JSON object, which `state_from_json` reads once it is decoded."""
        fields = self.state.__dict__
        if converted := self.state._tasuki_schema.converted:
            fields = fields.copy()
            for name, shape in converted:
                fields[name] = shape.dump(fields[name], 0)
        return _encode(fields)

    snapshot = to_json

    def _decode(self, data: bytes) -> list[Any]:
        decoder = self.state._tasuki_schema.decoder
        try:
            if decoder is not None:
                records: list[Any] = decoder.decode_lines(data)
                return records
        except (ValueError, RecursionError):
            pass
        causes = filter(None, map(self._objection, bytes(data).splitlines()))
        raise unreadable(next(causes, "the log is not one record a line"))

    def _objection(self, line: bytes) -> str | None:
        schema = self.state._tasuki_schema
        try:
            name = msgspec.json.decode(line)[NAME_KEY]
            if name not in schema.changes:
                return f"{schema.cls.__name__} has no change named {name!r}"
        except (ValueError, RecursionError, LookupError, TypeError):
            return f"{line[:80]!r} is not the record of a change"
        try:
            schema.decoder.decode(line)
        except ValueError as error:
            return f"a record of the change {schema.cls.__name__}.{name} has other arguments ({error})"
        return None
