"""Markdown tables of the medians of measurements."""

import statistics
from collections import defaultdict
from collections.abc import Iterator

from harness import Metrics
from matrix.interfaces import INTERFACES

FIGURES = {"ops_per_s": "Operations a second", "cpu_us_per_op": "CPU µs for each, over all processes"}


def _median(measured: list[Metrics], figure: str) -> str:
    if any("error" in each for each in measured):
        return "failed"
    median = statistics.median(each[figure] for each in measured)
    return f"{float(f'{median:.3g}'):,.10g}"


def tables(measurements: list[Metrics]) -> Iterator[str]:
    """A cell has one median for each tree, in the order given."""
    rows = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for each in measurements:
        rows[each["section"], each["row"]][each["interface"]][each["tree"]].append(each)
    columns = [name for name in INTERFACES if any(name in cells for cells in rows.values())]
    trees = " → ".join(dict.fromkeys(each["tree"] for each in measurements))
    for figure, title in FIGURES.items():
        yield f"\n{title}: {trees}\n"
        yield f"| Section | Row | {' | '.join(columns)} |\n|---|---|{'--:|' * len(columns)}"
        for heading, cells in rows.items():
            medians = (" → ".join(_median(each, figure) for each in cells.get(name, {}).values()) for name in columns)
            yield f"| {' | '.join([*heading, *medians])} |"
