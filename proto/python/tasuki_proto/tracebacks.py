"""Reads the errors that hosts report. The console's `text.js` does the same."""

import re

# Python draws an exception group's tracebacks behind a bar.
_MARGIN = re.compile(r"^ +\| ?", re.MULTILINE)


def headline(message: str) -> str:
    """The line that says what was raised. It follows the frames in Python, and comes before them in JavaScript."""
    lines = _MARGIN.sub("", message.strip()).split("\n")
    last_frame = max((index for index, line in enumerate(lines) if line.startswith('  File "')), default=0)
    said = [line.rstrip() for line in lines[last_frame:] if line[:1].strip()] or lines[:1]
    return " ".join(said[:2]) if said[0].endswith(":") else said[0]
