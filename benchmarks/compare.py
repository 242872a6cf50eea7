"""Runs Tasuki and its rivals in turn, several times, and prints the medians as a Markdown table."""

import argparse
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
RIVALS = {
    "counter_stream": ("Restate", "DBOS", "Bytewax", "PyFlink"),
    "window_stream": ("Bytewax",),
    **dict.fromkeys(
        ("counter_call", "saga", "task3", "counter_latency", "task3_latency", "fanout"), ("Restate", "DBOS")
    ),
}
_DRIVERS = {"Restate": "restate", "DBOS": "dbos", "Bytewax": "bytewax", "PyFlink": "flink"}
_FORMATS = {"p50_ms": "{:.2f} ms", "seconds": "{:.3f} s", "ops_per_s": "{:,.0f}/s", "cpu_us_per_op": "{:,.1f} µs"}


@dataclass(frozen=True, eq=False)
class Case:
    label: str
    peer: str
    workload: str
    # What its figure is compared with.
    base: "Case | None" = None
    knobs: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    # Times the usual seconds.
    longer: int = 1
    is_cpu: bool = False

    @property
    def metric(self) -> str:
        if self.is_cpu:
            return "cpu_us_per_op"
        if self.workload == "fanout":
            return "seconds"
        return "p50_ms" if self.workload.endswith("latency") else "ops_per_s"

    def measure(self, home: Path, seconds: float) -> tuple[float, float]:
        """The figure, and the cores that a hypervisor took meanwhile."""
        python = sys.executable if self.peer == "tasuki" else home / "venv/bin/python"
        command = [python, "-B", HERE / f"bench_{self.peer}.py", "--home", home, "--workload", self.workload]
        command += ["--seconds", str(seconds * self.longer), *(f"--knob={knob}" for knob in self.knobs)]
        done = subprocess.run(command, env=os.environ | self.environment, stdout=subprocess.PIPE, check=True)
        result = json.loads(done.stdout)
        return result[self.metric], result["cpu_cores"]["steal"]


def cases() -> list[Case]:
    found = {}
    for workload, rivals in RIVALS.items():
        ours = found[workload] = Case(f"Tasuki `{workload}`", "tasuki", workload)
        for name in rivals:
            # The JVM's warm-up is timed, and would be most of a short run.
            peer, longer = _DRIVERS[name], 8 if name == "PyFlink" else 1
            found[f"{peer} {workload}"] = Case(f"{name} `{workload}`", peer, workload, ours, longer=longer)
    stream, latency, windows = found["counter_stream"], found["counter_latency"], found["window_stream"]
    return [
        *found.values(),
        Case("`counter_call` over HTTP", "tasuki", "counter_call", found["restate counter_call"], knobs=("via=http",)),
        Case("Stream, 5 ms added to each sync", "tasuki", stream.workload, stream, knobs=("sync_ms=5",)),
        # Reading 100,000 totals back is inside the timing. It also slows the warm-up, so a run is shorter than asked.
        *(
            Case(
                f"Stream, 100,000 keys, {name}", "tasuki", stream.workload, stream, (), {"BENCH_KEYS": "100000"}, times
            )
            for name, times in (("short", 4), ("long", 12))
        ),
        Case("Stream, 1% failing", "tasuki", stream.workload, stream, environment={"BENCH_FAIL_EVERY": "100"}),
        Case("Stream, routed by `cells_for`", "tasuki", stream.workload, stream, knobs=("relay=routed",)),
        Case("Stream, 1% traced", "tasuki", stream.workload, stream, knobs=("traces=0.01",)),
        Case("Calls, 1% traced", "tasuki", "counter_call", found["counter_call"], knobs=("traces=0.01",)),
        Case("`saga` with `def` stages", "tasuki", "saga", found["saga"], knobs=("saga=saga_def",)),
        Case("`task3` with `def` phases", "tasuki", "task3", found["task3"], knobs=("task3=task3_def",)),
        *typescript_cases(found),
        *cluster_cases(found),
        Case("Windows after a keyed stage", "tasuki", windows.workload, windows, knobs=("windows=reordered",)),
        Case("Latency, 5 ms added to each sync", "tasuki", latency.workload, knobs=("sync_ms=5",)),
    ]


def typescript_cases(found: dict[str, Case]) -> Iterator[Case]:
    knobs = ("host=typescript",)
    for workload in "counter_stream", "counter_call", "task3":
        yield Case(f"TypeScript host, `{workload}`", "tasuki", workload, found[workload], knobs, longer=3)
    # V8 is slow to optimize code that runs once for each message, and not for each input.
    warm = {"BENCH_WARMUP_SECONDS": "25"}
    for workload in "counter_call", "task3":
        yield (python := Case(f"Warm Python host, `{workload}`", "tasuki", workload, None, (), warm, longer=3))
        yield Case(f"Warm TypeScript host, `{workload}`", "tasuki", workload, python, knobs, warm, longer=3)


def cluster_cases(found: dict[str, Case]) -> Iterator[Case]:
    for workload in "counter_stream", "task3", "counter_latency":
        yield Case(f"PostgreSQL, `{workload}`", "tasuki", workload, found[workload], ("shards=1",))
    for workload, *in_flights in ("counter_stream", 64), ("task3", 64, 256), ("task3", 1024):
        one = None
        for shards, in_flight in (1, in_flights[0]), *((4, each) for each in in_flights):
            label = f"CPU, `{workload}`, shards={shards}, in flight={in_flight}"
            knobs = "instances=4", f"shards={shards}"
            case = Case(label, "tasuki", workload, one, knobs, {"BENCH_IN_FLIGHT": str(in_flight)}, is_cpu=True)
            one = one or case
            yield case


def compared(case: Case, medians: dict[Case, float]) -> str:
    if case.base not in medians:
        return ""
    ratio = medians[case] / medians[case.base]
    if case.peer == case.base.peer:
        return f"{ratio:.0%} of {case.base.label}"
    is_ours, more_is_better = case.peer == "tasuki", case.metric == "ops_per_s"
    return f"Tasuki is {ratio if is_ours == more_is_better else 1 / ratio:,.2f}x as fast"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--home", type=Path, required=True, help="directory given to ./setup")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--only", default="", help="a regular expression for the labels of the cases to run")
    parser.add_argument("--json", type=Path, help="write every round here, as it is run")
    args = parser.parse_args()

    chosen = [case for case in cases() if re.search(args.only, case.label)]
    figures: dict[Case, list[float]] = {}
    rounds, failures = [], []
    for number, case in itertools.product(range(1, args.rounds + 1), chosen):
        try:
            figure, stolen = case.measure(args.home.resolve(), args.seconds)
        except subprocess.CalledProcessError:
            failures.append(f"round {number}: {case.label}: failed")
            continue
        figures.setdefault(case, []).append(figure)
        print(f"round {number}: {case.label}: {figure:,} ({stolen} cores stolen)", file=sys.stderr)
        rounds.append({"round": number, "case": case.label, "metric": case.metric, "figure": figure, "stolen": stolen})
        if args.json:
            args.json.write_text(json.dumps(rounds, indent=1))

    medians = {case: statistics.median(measured) for case, measured in figures.items()}
    print("| Case | Median | Range | Compared |\n|---|--:|--:|---|")
    for case, measured in figures.items():
        median, least, most = map(_FORMATS[case.metric].format, (medians[case], min(measured), max(measured)))
        print(f"| {case.label} | {median} | {least} to {most} | {compared(case, medians)} |")
    sys.exit("\n".join(failures) or 0)


if __name__ == "__main__":
    main()
