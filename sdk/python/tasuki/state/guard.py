"""The gate that every write to a State passes, with what it takes to undo writes and to adopt written values.

A guarded value knows its State (`_tasuki_owner`), its shape (`_tasuki_shape`) and the depth of its items
(`_tasuki_depth`). The State knows its guard, so there is no global record of the change in progress.
"""

from collections.abc import Callable
from typing import Any, Protocol

from tasuki.state.shape import Misfit, Shape
from tasuki_proto.errors import TasukiError

GUARDED_SLOTS = ("_tasuki_depth", "_tasuki_owner", "_tasuki_shape")
_ATOMS = frozenset({type(None), bool, int, float, str})

# A function and its arguments. It may return a last step, which runs once however many inverses ask for it.
Inverse = tuple[Any, ...]
# Called with (guard, container, key, value, shape) to swap a value for its guarded copy. True means that the value
# is no longer at `key` but may be elsewhere in the container.
Adopter = Callable[["Guard", Any, Any, Any, Shape], bool | None]


class Log(Protocol):
    def append(self, record: bytes, /) -> None: ...


class Guard:
    __slots__ = ("broken", "changing", "log", "pending", "undo")

    def __init__(self, log: Log | None = None) -> None:
        self.log = log
        self.undo: list[Inverse] = []
        self.broken = False
        self.changing = False
        self.pending: list[tuple[Adopter, Any, Any, Any, Shape]] | None = None

    def admit(self, adopter: Adopter, container: Any, key: Any, value: Any, shape: Shape) -> Any:
        """What to store for `value` now. A mutable value goes in as it is, so that the body can go on altering it."""
        if shape.mutable and type(value) not in _ATOMS:
            if self.pending is None:
                self.pending = []
            self.pending.append((adopter, container, key, value, shape))
            return value
        try:
            return shape.capture(value, None, container._tasuki_depth)
        except Misfit as misfit:
            raise misfit.invalid(shape.where) from None

    def adopt_pending(self) -> None:
        """Ends the outermost change, by swapping each admitted mutable value for a checked and guarded copy."""
        pending, self.pending = self.pending, None
        moved: dict[int, tuple[Any, set[int]]] = {}
        for adopter, container, key, value, shape in pending or ():
            if adopter(self, container, key, value, shape):
                moved.setdefault(id(container), (container, set()))[1].add(id(value))
        for container, identities in moved.values():
            container._adopt_moved(self, identities)

    def unwind(self, mark: int) -> None:
        """Undoes every write after the first `mark`."""
        undo = self.undo
        was_broken, self.broken = self.broken, True  # Stays set if an inverse is interrupted.
        last_steps = {}
        while len(undo) > mark:
            inverse, *arguments = undo.pop()
            if (step := inverse(*arguments)) is not None:
                last_steps[id(arguments[0])] = step
        for step in last_steps.values():
            step()
        self.broken = was_broken


# The guards of States that no host owns. They never open: a change borrows a guard of its own.
PRISTINE = Guard()  # The State holds its class's defaults.
UNHOSTED = Guard()


def writable(container: Any) -> Guard:
    guard: Guard = container._tasuki_owner._tasuki_guard
    if not guard.changing:
        raise mutated(container._tasuki_shape.where)
    return guard


def guarded_copy(value: Any, shape: Shape, owner: Any, depth: int) -> Any:
    try:
        return shape.capture(value, owner, depth)
    except Misfit as misfit:
        raise misfit.invalid(shape.where) from None


def checked_key(container: Any, value: Any, shape: Shape) -> Any:
    try:
        return shape.capture_key(value, container._tasuki_depth)
    except Misfit as misfit:
        raise misfit.invalid(shape.where) from None


def mutated(where: str) -> TasukiError:
    return TasukiError(
        "state.mutated",
        f"{where} was modified outside a change. Move the write into a @change method, or work on a copy.deepcopy.",
    )


def stored_key(container: Any, key: Any, shape: Shape) -> Any:
    """The container's own key that equals `key`. Undo must not put back 1.0 for 1, or Decimal("1.0") for "1.00"."""
    if type(key) is shape.exact:
        return key
    probe = _Probe(key)
    return probe.found if probe in container else key


class _Probe:
    def __init__(self, key: Any) -> None:
        self.key = self.found = key

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        self.found = other
        return bool(other == self.key)
