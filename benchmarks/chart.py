"""Draws the medians in the JSON of `compare.py` as an SVG chart."""

import argparse
import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from compare import RIVALS

PANELS = {
    "Operations a second: right is faster": ["counter_stream", "window_stream", "counter_call", "saga", "task3"],
    "Median milliseconds, one at a time: left is faster": ["counter_latency", "task3_latency"],
}
ANCHORS = "Bytewax", "PyFlink"
NOTE = "Log scales. A hollow dot promises less: it replays a file, acknowledges nothing, and snapshots once a second."
# Middle tones, which can be read on a white page and on a black one.
GREY, ACCENT = "#787f87", "#d9542b"
WIDTH, LEFT, RIGHT, ROW = 760, 200, 690, 18


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" dy="4" style="{style}">{words}</text>'


def panel(title: str, groups: dict[str, dict[str, float]], top: int) -> tuple[list[str], int]:
    """Its elements, and where it ends."""
    logs = [math.log10(figure) for group in groups.values() for figure in group.values()]
    low, high = math.floor(min(logs)), math.floor(max(logs)) + 1

    def across(figure: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(figure) - low) / (high - low)

    elements, y = [text(0, top, title, "font-weight:bold")], top + ROW // 2
    for workload, group in groups.items():
        y += ROW // 2
        elements.append(text(0, y + ROW, workload, "font-family:monospace"))
        for peer, figure in group.items():
            elements += dot(peer, figure, across(figure), y := y + ROW)
    for power in range(low, high + 1):
        x = across(10**power)
        elements.append(f'<path d="M{x:.0f} {top + ROW}V{y + ROW}" stroke="{GREY}" opacity=".25"/>')
        elements.append(text(x, y + 1.5 * ROW, f"{10**power:,}", "text-anchor:middle"))
    return elements, y + 4 * ROW


def dot(peer: str, figure: float, x: float, y: int) -> Iterator[str]:
    colour, weight = (ACCENT, "bold") if peer == "Tasuki" else (GREY, "normal")
    style, fill = f"fill:{colour};font-weight:{weight}", "none" if peer in ANCHORS else colour
    yield text(LEFT - 10, y, peer, f"{style};text-anchor:end")
    yield f'<path d="M{LEFT} {y}H{x - 5:.0f}" stroke="{colour}" opacity=".5"/>'
    yield f'<circle cx="{x:.0f}" cy="{y}" r="5" fill="{fill}" stroke="{colour}" stroke-width="1.5"/>'
    yield text(x + 10, y, f"{float(f'{figure:.3g}'):,.10g}", style)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", type=Path, nargs="+", help="files written by compare.py --json")
    parser.add_argument("--max-stolen", type=float, default=math.inf, help="leave out rounds that lost more cores")
    parser.add_argument("--output", type=Path, default=Path(__file__).parent.parent / "docs/performance.svg")
    args = parser.parse_args()

    figures = defaultdict(list)
    for each in (each for path in args.rounds for each in json.loads(path.read_text())):
        if each["stolen"] <= args.max_stolen:
            figures[each["case"]].append(each["figure"])

    def median(case: str) -> float:
        return statistics.median(figures[case] or parser.error(f"there is no round of {case}"))

    elements, y = [], ROW
    for title, workloads in PANELS.items():
        groups = {name: {peer: median(f"{peer} `{name}`") for peer in ("Tasuki", *RIVALS[name])} for name in workloads}
        drawn, y = panel(title, groups, y)
        elements += drawn
    size = f'width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{GREY}">'
    title = "<title>Tasuki beside Restate, DBOS, Bytewax and PyFlink</title>"
    args.output.write_text("\n".join([head, title, *elements, text(0, y - ROW, NOTE), "</svg>\n"]))


if __name__ == "__main__":
    main()
