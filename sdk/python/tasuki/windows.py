"""Tumbling, sliding and session windows over event time. They use nothing but the public API of a tasklet."""

import inspect
import operator
import sys
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Generic, Unpack

from typing_extensions import TypeVar

from tasuki import Ctx, NonRetryable, State, Tasklet, TasukiError, TimerFiring, change
from tasuki.annotations import signature_of
from tasuki.options import Options

__all__ = ["Session", "Sliding", "Tumbling", "Window"]

V = TypeVar("V", default=Any)

LATE_PORT = "late"
# A Cell with no open window has no state and no timer, so deleting it loses nothing.
_IDLE_SECONDS = 60
# A window whose `close` is a dead letter has lost its timer. This one never fires, and keeps the Cell from being idle.
_KEEPER, _NEVER = "open", datetime(9999, 1, 1)
_MILLISECOND = timedelta(milliseconds=1)
_METHODS = {
    "event_time": ["self", "input"],
    "value": ["self", "input"],
    "combine": ["total", "value"],
    "close": ["self", "window", "ctx"],
}


@dataclass(frozen=True, slots=True)
class Window(Generic[V]):
    """The combined value of one key's inputs from `start` up to, and not including, `end`, in epoch milliseconds."""

    key: str
    start: int
    end: int
    value: V

    @property
    def last(self) -> int:
        """Its last millisecond. This is the event time to use in a later stage, where it is never late."""
        return self.end - 1


def _invalid(cls: type, complaint: str) -> TasukiError:
    return TasukiError("topology.invalid_setting", f"{cls.__name__}: {complaint}.")


def _open_windows(kind: Any, combiner: Callable[[Any, Any], Any]) -> type[State]:
    """A State class for values of this type. The log holds each input's own value, never the growing total."""
    may_be_none = type(None) in typing.get_args(kind) and typing.get_origin(kind) in (typing.Union, types.UnionType)

    def checked(total: Any, value: Any) -> Any:
        result = combiner(total, value)
        if result is None and not (may_be_none or total is None or value is None):
            raise TasukiError("handler.invalid", "combine returned None. Return the total, also after altering it.")
        return result

    is_sum = combiner is _Windows.combine and kind in (int, float)
    combine: Callable[[Any, Any], Any] = operator.iadd if is_sum else checked

    def added(self: Any, end: int, value: Any) -> None:
        totals = self.totals
        totals[end] = combine(totals[end], value) if end in totals else value

    def spread(self: Any, last_end: int, count: int, slide: int, value: Any) -> None:
        for end in range(last_end, last_end - count * slide, -slide):
            added(self, end, value)

    def joined(self: Any, keys: list[int], start: int, end: int, value: Any) -> None:
        total = value
        if keys:
            total = self.totals[keys[0]]
            for other in keys[1:]:
                total = combine(total, self.totals.pop(other))
                del self.spans[other]
            total = combine(total, value)
        # A session keeps the key that it began with, because moving a total would copy it.
        key = keys[0] if keys else end
        self.totals[key], self.spans[key] = total, (start, end)

    def closed(self: Any, key: int) -> None:
        del self.totals[key]
        self.spans.pop(key, None)

    spread.__annotations__["value"] = added.__annotations__["value"] = joined.__annotations__["value"] = kind
    members = {method.__name__: change(method) for method in (added, spread, joined, closed)}
    fields = {"totals": dict[int, kind], "spans": dict[int, tuple[int, int]]}
    namespace = members | {"__annotations__": fields, "__module__": __name__, "totals": {}, "spans": {}}
    return types.new_class("OpenWindows", (State,), exec_body=lambda body: body.update(namespace))


class _Windows(Tasklet):
    """Write `event_time(input)`. Without `value` and `combine`, a window counts its inputs."""

    _spans: ClassVar[tuple[str, ...]] = ()
    _ms: ClassVar[dict[str, int]] = {}
    # Whether its Cells need the timer `_KEEPER`.
    _keeps: ClassVar[bool] = False

    def __init_subclass__(
        cls,
        *,
        lateness: timedelta | None = None,
        size: timedelta | None = None,
        slide: timedelta | None = None,
        gap: timedelta | None = None,
        **options: Unpack[Options],
    ) -> None:
        given = {"lateness": lateness, "size": size, "slide": slide, "gap": gap}
        cls._ms = cls._ms | {name: _span_ms(cls, name, span) for name, span in given.items() if span is not None}
        if "max_lateness_seconds" in options:
            raise _invalid(cls, "a window takes lateness=timedelta(...) in place of max_lateness_seconds")
        if "run" in vars(cls):
            raise _invalid(cls, "a window has its own run; write value(self, input), or put a tasklet in front")
        if "lateness" in cls._ms:
            options["max_lateness_seconds"] = cls._ms["lateness"] / 1000
        if "name" in options or hasattr(cls, "name"):
            cls._complete(dict(sys._getframe(1).f_locals), options)
        super().__init_subclass__(**options)

    @classmethod
    def _complete(cls, scope: dict[str, Any], options: Options) -> None:
        if missing := [name for name in (*cls._spans, "lateness") if name not in cls._ms]:
            raise _invalid(cls, f"it needs {missing[0]}=timedelta(...)")
        if not isinstance(inspect.getattr_static(cls, "combine"), staticmethod):
            raise _invalid(cls, "combine must be a @staticmethod, because a restore calls it too")
        for method, parameters in _METHODS.items():
            _check_method(cls, method, parameters)
        event_time = cls.event_time  # type: ignore[attr-defined]
        try:
            inputs = typing.get_type_hints(event_time, localns=scope, include_extras=True)
            kind = typing.get_type_hints(cls.value, localns=scope, include_extras=True).get("return", Any)
        except NameError as error:
            raise _invalid(cls, f"an annotation cannot be resolved ({error}); define that name first") from None
        input_type = inputs.get([*signature_of(event_time).parameters][-1], Any)

        def run(self: _Windows, input: Any, state: Any, ctx: Ctx) -> None:
            if not ctx.is_late:
                was_empty = self._keeps and not state.totals
                self._add(ctx.now(), self.value(input), state, ctx)
                if was_empty and state.totals:
                    ctx.set_timer(_KEEPER, at=_NEVER)
            elif ctx.is_consumed(LATE_PORT):
                ctx.emit(input, LATE_PORT)
            else:
                advice = f"Raise lateness, or consume the port {LATE_PORT!r}."
                raise NonRetryable(
                    f"its event time, {ctx.now()}, is behind the watermark. {advice}", code="window.late"
                )

        try:
            run.__annotations__ |= {"input": input_type, "state": _open_windows(kind, cls.combine)}
        except TasukiError as error:
            raise TasukiError(error.code, f"the result of {cls.__name__}.value is stored: {error.message}") from None
        cls.run = run  # type: ignore[attr-defined]

        def option(name: str) -> Any:
            return options.get(name, getattr(cls, name, None))

        if (option("key_by") or hasattr(cls, "cells_for")) and not option("cell_keys"):
            options.setdefault("idle_ttl_seconds", getattr(cls, "idle_ttl_seconds", _IDLE_SECONDS))
        cls._keeps = bool(option("idle_ttl_seconds")) and cls.close is not _Windows.close

    def value(self, input: Any) -> Any:
        """What one input adds to its windows. The annotation of the result says how it is stored."""
        return 1

    value.__annotations__["return"] = int

    @staticmethod
    def combine(total: Any, value: Any) -> Any:
        """Two values as one; by default `total += value`. It must be pure, but may alter `total` and return it."""
        total += value
        return total

    def close(self, window: Window, ctx: Ctx) -> None:
        """Called once for each window, when the watermark reaches its end."""
        ctx.emit(window)

    def on_timer(self, firing: TimerFiring, state: Any, ctx: Ctx) -> None:
        key = int(firing.name)
        start, end = state.spans.get(key) or (firing.payload, key)
        self.close(Window(ctx.key, start, end, state.totals[key]), ctx)
        state.closed(key)
        # Whatever `_keeps` says now: an earlier version of the class may have set it.
        if not state.totals:
            ctx.cancel_timer(_KEEPER)

    def _add(self, time: int, value: Any, state: Any, ctx: Ctx) -> None:
        raise NotImplementedError


def _check_method(cls: type, name: str, parameters: list[str]) -> None:
    method: Any = getattr(cls, name, None)
    if any(is_a(method) for is_a in (inspect.iscoroutinefunction, inspect.isgeneratorfunction)):
        raise _invalid(cls, f"{name} must be a plain `def`; for the rest, put a tasklet before or after the window")
    is_bound = parameters[0] == "self" and not inspect.isfunction(inspect.getattr_static(cls, name, None))
    try:
        signature_of(method).bind(*parameters[is_bound:])
    except TypeError:
        raise _invalid(cls, f"it needs a method {name}({', '.join(parameters)})") from None
    except ValueError:
        # A builtin, such as `max`, may have no signature.
        return


def _span_ms(cls: type[_Windows], name: str, span: object) -> int:
    least = 0 if name == "lateness" else 1
    if name not in (*cls._spans, "lateness"):
        raise _invalid(cls, f"this kind of window has no {name}")
    if not isinstance(span, timedelta) or span % _MILLISECOND or span < least * _MILLISECOND:
        raise _invalid(cls, f"{name} is {span!r}; it must be a timedelta of whole milliseconds, at least {least}")
    return span // _MILLISECOND


class Tumbling(_Windows):
    """Windows of one `size`, end to end, aligned to the epoch."""

    _spans = ("size",)

    def _add(self, time: int, value: Any, state: Any, ctx: Ctx) -> None:
        size = self._ms["size"]
        end = time - time % size + size
        if end not in state.totals:
            ctx.set_event_timer(str(end), end, payload=end - size)
        state.added(end, value)


class Sliding(_Windows):
    """Windows of one `size` that start every `slide`, so an input may be in several."""

    _spans = ("size", "slide")

    def _add(self, time: int, value: Any, state: Any, ctx: Ctx) -> None:
        size, slide = self._ms["size"], self._ms["slide"]
        ends = range(time - time % slide + size, time, -slide)
        for end in ends:
            if end not in state.totals:
                ctx.set_event_timer(str(end), end, payload=end - size)
        if ends and isinstance(value, int | float):
            state.spread(ends.start, len(ends), slide, value)
        else:
            # Each window gets its own copy of a value that `combine` could alter.
            for end in ends:
                state.added(end, value)


class Session(_Windows):
    """Runs of inputs less than `gap` apart. A window ends `gap` after its last input."""

    _spans = ("gap",)

    def _add(self, time: int, value: Any, state: Any, ctx: Ctx) -> None:
        start, end = time, time + self._ms["gap"]
        spans = state.spans
        keys = [key for key, span in spans.items() if span[0] < end and start < span[1]]
        if len(keys) > 1:
            keys.sort(key=spans.get)
        if keys:
            start, end = min(start, spans[keys[0]][0]), max(end, spans[keys[-1]][1])
        for merged in keys[1:]:
            ctx.cancel_timer(str(merged))
        ctx.set_event_timer(str(keys[0] if keys else end), end)
        state.joined(keys, start, end, value)
