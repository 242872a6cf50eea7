"""Reads annotations and signatures without needing the names in them to exist yet.

From Python 3.14 an annotation may name, without quotes, a class that is defined later or imported only for type
checkers. Merely reading it then raises NameError.
"""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from typing_extensions import Format, get_annotations


def annotations_of(owner: Any) -> dict[str, Any]:
    """Those of a class itself, or of a function. If any cannot be evaluated, all are text, as if they were quoted."""
    try:
        return get_annotations(owner)
    except NameError:
        return get_annotations(owner, format=Format.STRING)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """For its parameters' names and defaults."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)
