"""`make chaos`."""

import argparse
import asyncio
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console
from rich.table import Table

from chaos import plan
from chaos.history import ACKNOWLEDGED, IN_DOUBT, REFUSED
from chaos.run import Run
from chaos.workloads import WORKLOADS

# The checks hold a workload's whole history in memory.
MOST_MINUTES = 60
MOST_SHOWN = 30


def show_table(title, rows, columns, counts):
    table = Table(title, *columns, box=None, pad_edge=False)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in rows:
        table.add_row(row, *(f"{counts[row, column]:,}" for column in columns))
    Console().print("", table, "", sep="")


def show(report, seconds, clustered):
    kinds, victims = (plan.CLUSTER_KINDS, plan.CLUSTER_VICTIMS) if clustered else (plan.KINDS, plan.VICTIMS)
    show_table("fault", kinds, list(victims), report.faults)
    print(f"{report.faults.total():,} faults, of which {report.overlapping:,} began during another")
    show_table("requests", [each.NAME for each in WORKLOADS], [ACKNOWLEDGED, IN_DOUBT, REFUSED], report.ops)
    for name, count in report.checked.items():
        print(f"{count:>9,} {name}")
    print(f"{len(report.retried):>9,} blocked tasks retried\n")
    peaks = ", ".join(f"{role} {size >> 20} MiB" for role, size in report.peak_bytes.items())
    print(f"{seconds:.0f} s, using {sum(os.times()[:4]) / seconds:.2f} cores. Largest {peaks}")
    if syncs := sorted(report.sync_seconds):
        median, slow = (1000 * syncs[int(share * len(syncs))] for share in (0.5, 0.95))
        print(f"A sync of the disk took {median:.1f} ms at the median, and {slow:.1f} ms at the 95th percentile")


def main():
    parser = argparse.ArgumentParser(prog="python -m chaos", description="Run real processes under faults.")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--shards", type=int, default=0, help="run a cluster on PostgreSQL, with this many shards")
    options = parser.parse_args()
    if not 0 < options.minutes <= MOST_MINUTES:
        parser.error(f"--minutes must be above 0 and at most {MOST_MINUTES}. For more, run several seeds.")
    # As Ctrl-C does, this ends the run's processes too.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    sys.stdout.reconfigure(line_buffering=True)

    directory, began = Path(tempfile.mkdtemp(prefix=f"tasuki-chaos-{options.seed}-")), time.monotonic()
    print(f"seed {options.seed}, for {options.minutes:g} min, in {directory}")
    try:
        report = asyncio.run(Run(directory, options.seed, 60 * options.minutes, print, options.shards).run())
    except KeyboardInterrupt:
        sys.exit(f"Interrupted before the checks. The logs, history and data are in {directory}")
    show(report, time.monotonic() - began, bool(options.shards))
    if report.anomalies:
        (directory / "anomalies.txt").write_text("\n".join(report.anomalies) + "\n")
        print("", *report.anomalies[:MOST_SHOWN], sep="\n")
        sys.exit(f"FAILED with seed {options.seed}. The anomalies, logs, history and data are in {directory}")
    shutil.rmtree(directory)
    print("No anomalies.")


main()
