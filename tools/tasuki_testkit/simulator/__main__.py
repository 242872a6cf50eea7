"""The command: runs a range of seeds, and stops at the first that fails."""

import argparse
import sys
import time
import traceback
from collections import Counter
from itertools import count, islice

from tasuki_testkit.simulator import workloads
from tasuki_testkit.simulator.run import simulate
from tasuki_testkit.simulator.sagas import crash_points

COMMAND = "python -m tasuki_testkit.simulator"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(COMMAND, description="Check Tasuki's promises under seeded faults.")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--seeds", type=int, default=100, help="how many seeds to run (default: 100)")
    parser.add_argument("--trace", action="store_true", help="print the scenario, and every message and fault")
    parser.add_argument("--workload", choices=workloads.WORKLOADS, help="pass over the seeds of other workloads")
    parser.add_argument("--crash-points", action="store_true", help="instead, crash small sagas at every point")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    if options.crash_points:
        return _sweep()

    counts: Counter[str] = Counter()
    started = time.perf_counter()
    seeds = (seed for seed in count(options.first) if options.workload in (None, workloads.name_of(seed)))
    for seed in islice(seeds, options.seeds):
        try:
            counts += simulate(seed, print if options.trace else None).counts
        except Exception:
            traceback.print_exc()
            print(f"Seed {seed} failed. Run it again: {COMMAND} --first {seed} --seeds 1 --trace", file=sys.stderr)
            return 1
    for name, times in sorted(counts.items()):
        print(f"{times:>10,}  {name}")
    print(f"{options.seeds:,} seeds passed, at {(time.perf_counter() - started) / options.seeds:.3f} s each.")
    return 0


def _sweep() -> int:
    total = 0
    for name in crash_points.CASES:
        for kind, points in crash_points.sweep(name).items():
            print(f"{points:>10,}  {name}: {kind}")
            total += points
    print(f"{total:,} crash points passed.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
