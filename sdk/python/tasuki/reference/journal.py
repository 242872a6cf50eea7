"""The host's handle on one Cell of a reference-form tasklet. It answers to the same calls as a State's `Journal`."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Any, get_args

import msgspec

from tasuki import values
from tasuki.reference.fidelity import flaw_in
from tasuki.reference.terms import SPECIAL, Attributes, Terms, attributes, is_ordinary, shown
from tasuki.state.compiler import compile_shape
from tasuki.state.guard import Log
from tasuki.state.records import is_model
from tasuki.state.scope import Scope, Surroundings
from tasuki.state.shape import Shape, dumped, loaded
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

CODEC = "python-terms/1"

_encode = msgspec.json.Encoder().encode
_decoder = msgspec.json.Decoder()
_UNDECLARED = (Any, object, dict, list, tuple, set, frozenset)
# Of a dataclass, a Struct and a NamedTuple.
_RECORD_MARKS = ("__dataclass_fields__", "__struct_fields__", "_fields")


class Form:
    """How one tasklet's changes and states are stored: by their annotations, or failing those, by what they are."""

    def __init__(self, tasklet: Any, state_type: Any, change_type: Any) -> None:
        self.apply_change: Callable[[Any, Any], Any] = tasklet.apply_change
        self._scope = Scope(type(tasklet), Surroundings(type(tasklet)))
        self._name = type(tasklet).__name__
        self.changes = self._shape(change_type, f"a change of {self._name}", parameter=True)
        self._state_type = state_type
        self.may_be_none = type(None) in get_args(state_type)
        self._states: dict[Any, Shape] = {}

    def _shape(self, annotation: Any, where: str, *, parameter: bool = False) -> Shape:
        if annotation in _UNDECLARED:
            return Terms(where)
        return compile_shape(annotation, self._scope, where, parameter=parameter)

    def states(self, first: Any) -> Shape:
        """The shape of the states of a Cell that starts as `first`."""
        kind = type(first)
        if kind not in self._states:
            self._states[kind] = self._state_shape(first, f"the state of {self._name}")
        return self._states[kind]

    def _state_shape(self, first: Any, where: str) -> Shape:
        declared, kind = self._state_type, type(first)
        if declared in _UNDECLARED and (is_model(kind) or _is_record(kind)):
            declared = kind
        parts = attributes(first).values() if is_ordinary(first) else [first]
        if declared not in _UNDECLARED and not any(isinstance(part, SPECIAL) for part in parts):
            with suppress(TasukiError):
                return self._shape(declared, where)
        return Attributes(first, where) if is_ordinary(first) else Terms(where)


def _is_record(kind: type) -> bool:
    return issubclass(kind, Enum) or any(hasattr(kind, name) for name in _RECORD_MARKS)


def _is_mutable(state: object) -> bool:
    return isinstance(state, dict | list | set | deque | msgspec.Struct) or is_ordinary(state)


class ReferenceJournal:
    """`apply_change` may alter the state in place, and nothing guards it. So a rollback rebuilds the state, from a
    recent encoding of it and the records since.
    """

    __slots__ = ("_base", "_form", "_since", "_since_bytes", "broken", "log", "shape", "state", "undo")

    def __init__(self, form: Form, shape: Shape, state: Any) -> None:
        self._form, self.shape, self.state = form, shape, state
        self.log: Log | None = None
        # An entry for each record of the attempt.
        self.undo: list[None] = []
        self.broken = False
        self.checkpoint()
        # `init_state` may give every Cell one object.
        if self._base is not None:
            self._rebuild()

    def checkpoint(self) -> None:
        self._since: list[bytes] = []
        self._since_bytes = 0
        try:
            self._base: bytes | None = self.snapshot()
        except TasukiError:
            self._base = None

    def apply(self, change: Any) -> Any:
        assert self.log is not None
        if not self.undo and self._base is not None and self._since_bytes > len(self._base) + limits.KIB:
            self.checkpoint()
        data = dumped(self._form.changes, change)
        record = _encode(data) + b"\n"
        if len(record) > limits.VALUE_BYTES:
            raise limits.exceeded(self._form.changes.where, len(record), limits.VALUE_BYTES)
        try:
            self._step(data)
        except BaseException:
            self._rebuild()
            raise
        self.log.append(record)
        self.undo.append(None)
        if self._base is not None:
            self._since.append(record)
            self._since_bytes += len(record)
        return self.state

    def _step(self, data: Any) -> None:
        state = self._form.apply_change(self.state, loaded(self._form.changes, data))
        if state is None and not self._form.may_be_none and _is_mutable(self.state):
            message = "apply_change returned None. Return the state, or annotate it as one that may be None."
            raise TasukiError("handler.invalid", message)
        self.state = state

    def rollback(self) -> bool:
        if self.undo:
            del self._since[-len(self.undo) :]
            self.undo.clear()
        self._rebuild()
        return not self.broken

    def _rebuild(self) -> None:
        self.broken = True
        if self._base is not None:
            try:
                self.state = loaded(self.shape, _decoder.decode(self._base))
                self.fold(b"".join(self._since))
            except Exception:
                # The host then restores from the stored log, which reports the cause if it comes again.
                return
            self.broken = False

    def fold(self, records: bytes) -> int:
        changes = _decoder.decode_lines(records)
        for data in changes:
            self._step(data)
        return len(changes)

    def snapshot(self) -> bytes:
        data = dumped(self.shape, self.state)
        if flaw := flaw_in(self.state, declared=not isinstance(self.shape, Terms)):
            raise TasukiError("value.invalid", f"{self.shape.where} {flaw}.")
        return _encode(data)

    def to_json(self) -> bytes:
        """Without tags, where plain JSON can show the state."""
        if not isinstance(self.shape, Terms):
            with suppress(TasukiError):
                return _encode(dumped(self.shape, self.state))
        try:
            return values.encode(shown(self.state), any_size=True)
        except TasukiError:
            return _encode(dumped(self.shape, self.state))
