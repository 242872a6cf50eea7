"""Times each feature through each interface, on one source tree or on several in turn, and prints the medians."""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import Metrics
from matrix.rows import LARGE_SECTIONS, SECTIONS
from matrix.tables import tables

BENCHMARKS = Path(__file__).resolve().parent.parent
PACKAGES = "proto/python", "controller", "host/python", "sdk/python", "tools"


def measure(tree: Path, section: str, cells: list[tuple[str, str]]) -> Iterator[Metrics]:
    path = os.pathsep.join(map(str, [BENCHMARKS, *(tree / each for each in PACKAGES)]))
    argv = [sys.executable, "-m", "matrix.measure", tree, section, json.dumps(cells)]
    with subprocess.Popen(argv, env=os.environ | {"PYTHONPATH": path}, stdout=subprocess.PIPE) as process:
        yield from map(json.loads, process.stdout)
    if process.returncode:
        sys.exit(f"could not measure {section!r} on {tree}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m matrix", description=__doc__)
    parser.add_argument("--tree", type=Path, action="append", help="a checkout to measure; may be repeated")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", default="", help="a regular expression for 'SECTION: ROW: INTERFACE'")
    parser.add_argument("--large", action="store_true", help="ten times the usual sizes, and a million keys")
    parser.add_argument("--json", type=Path, help="write every measurement here, as it is made")
    args = parser.parse_args()

    trees = [tree.resolve() for tree in args.tree or [BENCHMARKS.parent]]
    chosen: dict[str, list[tuple[str, str]]] = {}
    for section, rows in (LARGE_SECTIONS if args.large else SECTIONS).items():
        for row in rows:
            for name in row.interfaces:
                if re.search(args.only, f"{section}: {row.label}: {name}"):
                    chosen.setdefault(section, []).append((row.label, name))
    if not chosen:
        parser.error("--only matches nothing")
    if any(name == "typescript" for cells in chosen.values() for _, name in cells):
        for tree in trees:
            subprocess.run([tree / "node_modules/.bin/tsc", "-p", "tsconfig.build.json"], cwd=tree, check=True)

    measurements = []
    for number, section, tree in itertools.product(range(1, args.rounds + 1), chosen, trees):
        for each in measure(tree, section, chosen[section]):
            measurements.append({"round": number, "tree": str(tree), **each})
            result = each.get("error") or f"{each['ops_per_s']:,.0f}/s, µs {each['cpu_us_by_role']}"
            print(f"{number} {tree.name}: {section}: {each['row']}: {each['interface']}: {result}", file=sys.stderr)
            if args.json:
                args.json.write_text(json.dumps(measurements, indent=1))
    print(*tables(measurements), sep="\n")
    sys.exit(any("error" in each for each in measurements))


if __name__ == "__main__":
    main()
