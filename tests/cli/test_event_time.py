import json

import pytest

from support.cluster import ROOT

SENSORS, READINGS = ROOT / "examples/sensors.py", ROOT / "examples/sensors.csv"
PEAKS = [
    {"sensor": "attic", "from": "09:00", "peak": 21.5},
    {"sensor": "kiln", "from": "09:00", "peak": 648.0},
    {"sensor": "kiln", "from": "09:05", "peak": 701.0},
    {"sensor": "kiln", "from": "09:10", "peak": 688.5},
]

APP = """
from datetime import timedelta

from tasuki import App, Relay, Tasklet
from tasuki.windows import Tumbling, Window

SECOND = timedelta(seconds=1)


class Seconds(Tumbling, name="seconds", size=SECOND, lateness=0 * SECOND):
    def event_time(self, input):
        return input["n"]


class Minutes(Tumbling, name="minutes", size=60 * SECOND, lateness=0 * SECOND):
    def event_time(self, input: Window[int]):
        return input.last


class Forever(Tasklet, name="forever"):
    def event_time(self, input):
        return input["n"]

    def run(self, input, state, ctx):
        ctx.set_event_timer("tick", at=ctx.now() + 1)

    def on_timer(self, firing, state, ctx):
        ctx.emit(ctx.now())
        self.run(None, state, ctx)


app = App(Relay.flow("twice", Seconds(), Minutes()), Relay.flow("forever", Forever()))
"""


@pytest.fixture
def run(cluster, workspace):
    (workspace / "timed.py").write_text(APP)
    return lambda app, file, *flags: cluster.run("run", app, "--input", file, *flags)


def values(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def unordered(items):
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


def test_the_end_of_a_run_closes_every_window_of_the_example(run):
    result = run(SENSORS, READINGS)
    late = {"sensor": "kiln", "at": "2026-03-02T09:03:00", "celsius": 640.0}
    alarms = [{"sensor": "attic", "silent_since": "09:00"}, {"sensor": "kiln", "silent_since": "09:14"}]
    assert unordered(values(result)) == unordered([*PEAKS, late, *alarms])
    assert "did not fire" not in result.stderr


def test_with_data_windows_stay_open_until_final(run):
    flags = "--data", "kept", "--output", "peaks"
    first = run(SENSORS, READINGS, *flags)
    assert unordered(values(first)) == unordered(PEAKS[:3]) and "--final" in first.stderr
    assert values(run(SENSORS, READINGS, *flags, "--final")) == PEAKS[3:]


def test_the_end_of_a_run_reaches_later_stages(run, write):
    result = run("timed.py", write(1, 2, 1000, 60_000), "--relay", "twice")
    assert [(window["start"], window["value"]) for window in values(result)] == [(0, 2), (60_000, 1)]


def test_a_timer_that_always_sets_another_does_not_keep_a_run_from_ending(run, write):
    result = run("timed.py", write(0), "--relay", "forever")
    assert values(result) == list(range(1, 65)) and "1 timer that did not fire" in result.stderr


def test_a_late_row_that_nothing_consumes_fails_the_run(run, write):
    result = run("timed.py", write(5, 4), "--relay", "twice", "--keep-going")
    assert result.returncode == 1 and "window.late" in result.stderr and '{"n":4}' in result.stderr
    assert json.loads(result.stdout)["value"] == 1
