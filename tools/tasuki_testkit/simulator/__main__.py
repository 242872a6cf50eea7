"""The command: runs a range of seeds, and stops at the first that fails."""

import argparse
import sys
import time
import traceback
from collections import Counter

from tasuki_testkit.simulator.run import simulate

COMMAND = "python -m tasuki_testkit.simulator"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(COMMAND, description="Check Tasuki's promises under seeded faults.")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    parser.add_argument("--seeds", type=int, default=100, help="how many seeds to run (default: 100)")
    parser.add_argument("--trace", action="store_true", help="print the scenario, and every message and fault")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")

    counts: Counter[str] = Counter()
    started = time.perf_counter()
    for seed in range(options.first, options.first + options.seeds):
        try:
            counts += simulate(seed, print if options.trace else None).counts
        except Exception:
            traceback.print_exc()
            print(f"Seed {seed} failed. Run it again: {COMMAND} --first {seed} --seeds 1 --trace", file=sys.stderr)
            return 1
    for name, count in sorted(counts.items()):
        print(f"{count:>10,}  {name}")
    print(f"{options.seeds:,} seeds passed, at {(time.perf_counter() - started) / options.seeds:.3f} s each.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
