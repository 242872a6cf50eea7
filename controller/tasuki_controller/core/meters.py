"""Counts what has happened since the controller started, for metrics. None of it is stored, or affects a decision."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field

# The upper bounds of a histogram's buckets, in seconds.
BOUNDS = (0.0001, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, 3600, 86400)

# The name of a metric, and the values of its labels.
Series = tuple[str, tuple[str, ...]]


@dataclass(slots=True)
class Spread:
    counts: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))
    total: float = 0
    least: float = float("inf")
    most: float = 0


class Meters:
    def __init__(self) -> None:
        self.counts: defaultdict[Series, int] = defaultdict(int)
        self.spreads: defaultdict[Series, Spread] = defaultdict(Spread)

    def count(self, name: str, labels: tuple[str, ...], amount: int = 1) -> None:
        self.counts[name, labels] += amount

    def time(self, name: str, labels: tuple[str, ...], ms: float) -> None:
        spread, seconds = self.spreads[name, labels], ms / 1000 if ms > 0 else 0
        spread.counts[bisect_left(BOUNDS, seconds)] += 1
        spread.total += seconds
        if seconds < spread.least:
            spread.least = seconds
        if seconds > spread.most:
            spread.most = seconds
