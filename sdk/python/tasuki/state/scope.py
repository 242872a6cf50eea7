"""Finds what the names in a string annotation mean, also for a class defined inside a function."""

import inspect
import sys
from collections import ChainMap
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from tasuki.annotations import annotations_of


class Surroundings:
    """The code around a class statement. Holding its frames keeps names defined after the class within reach."""

    def __init__(self, cls: type) -> None:
        self.module = cls.__module__
        self.globals: dict[str, Any] = {}
        self.frames: list[FrameType] = []
        frame = inspect.currentframe()
        while frame is not None:
            if frame.f_globals.get("__name__") == self.module:
                self.globals = self.globals or frame.f_globals
                if cls.__qualname__.startswith(frame.f_code.co_qualname + "."):
                    self.frames.append(frame)
            frame = frame.f_back


@dataclass(frozen=True)
class Scope:
    """Where an annotation was written: in `cls`, with `variables` giving the shapes of its type variables."""

    cls: type
    surroundings: Surroundings
    variables: dict[Any, Any] = field(default_factory=dict)

    def evaluate(self, source: str, module: str | None = None) -> Any:
        cls, around = self.cls, self.surroundings
        module = module or cls.__module__
        # A field or method named `date` or `list` must not hide the type.
        fields = annotations_of(cls)
        nested = {
            name: value
            for name, value in vars(cls).items()
            if name not in fields and (isinstance(value, type) or hasattr(value, "__args__"))
        }
        parameters = {parameter.__name__: parameter for parameter in getattr(cls, "__type_params__", ())}
        names: ChainMap[str, Any] = ChainMap(parameters, nested, {cls.__name__: cls})
        if module == around.module:
            if "." in cls.__qualname__:
                names.maps += [frame.f_locals for frame in around.frames]
            names.maps.append(around.globals)
        names.maps.append(getattr(sys.modules.get(module), "__dict__", {}))
        return eval(source, {}, names)
