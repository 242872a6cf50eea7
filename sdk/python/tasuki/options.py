"""Values that configure a tasklet."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Retry:
    """Up to `attempts` in all. The wait starts at `initial_seconds` and doubles, with jitter, up to `max_seconds`."""

    attempts: int = 5
    initial_seconds: float = 0.1
    max_seconds: float = 30
