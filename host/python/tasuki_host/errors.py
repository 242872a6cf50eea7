"""Turns what user code raised into what the controller is told."""

import traceback
from types import CodeType

from tasuki import NonRetryable
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

# Another attempt would only fail the same way.
_FINAL_CODES = {
    "handler.non_retryable",
    "handler.invalid",
    "input.bad_key",
    "input.invalid",
    "state.mutated",
    "task.bad_wait",
    "value.invalid",
    "limit.exceeded",
}
_OWN_PACKAGES = ("tasuki", "tasuki_host")

# Formatting frames takes as long as a hundred handlers, and failures tend to repeat.
_formatted: dict[tuple[tuple[CodeType, int], ...], str] = {}


class UnfitHook(Exception):
    """A hook cannot be called with what is due to it. The text says it all."""


def from_handler(error: BaseException) -> tuple[TasukiError, bool]:
    """The error to report, and whether to retry."""
    final = isinstance(error, NonRetryable) or (isinstance(error, TasukiError) and error.code in _FINAL_CODES)
    code = error.code if isinstance(error, TasukiError) and final else "handler.failed"
    return TasukiError(code, describe(error)), not final


def from_decoder(error: Exception, owner: str = "tasklet") -> TasukiError:
    if isinstance(error, UnfitHook):
        return TasukiError("input.invalid", clip(str(error)))
    return TasukiError("input.invalid", clip(f"the input does not fit the {owner}'s type: {_text(error)}"))


def blocked(node: str, key: str, error: Exception) -> TasukiError:
    if isinstance(error, TasukiError):
        return TasukiError(error.code, clip(f"Cell {key!r} of {node} cannot be restored: {error.message}"))
    return TasukiError("state.unreadable", clip(f"Cell {key!r} of {node} cannot be restored:\n{describe(error)}"))


def describe(error: BaseException) -> str:
    """A traceback of the user's frames, of bounded length."""
    if error.__cause__ or (error.__context__ and not error.__suppress_context__) or isinstance(error, ExceptionGroup):
        return clip("".join(map(clip, traceback.format_exception(error))).rstrip())
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _OWN_PACKAGES
    ]
    place = tuple((frame.f_code, line) for frame, line in frames)
    if (stack := _formatted.get(place)) is None:
        if len(_formatted) > 1000:
            _formatted.clear()
        stack = _formatted[place] = "".join(traceback.StackSummary.extract(iter(frames)).format())
    heading = "Traceback (most recent call last):\n" if stack else ""
    notes = "".join(f"\n{note}" for note in getattr(error, "__notes__", ()))
    return clip(f"{heading}{stack}{summary(error)}{notes}")


def summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {clip(_text(error))}"


def _text(error: BaseException) -> str:
    try:
        return error.message if isinstance(error, TasukiError) else str(error)
    except Exception:
        return "(its text could not be made)"


def clip(text: str) -> str:
    """Keep both ends, as text that protobuf accepts."""
    half = limits.ERROR_CHARACTERS // 4
    if len(text) > 2 * half + 100:
        text = f"{text[:half]}\n[{len(text) - 2 * half:,} characters cut]\n{text[-half:]}"
    return text.encode(errors="replace").decode()
