"""`tasuki run` on apps whose Cells start tasks."""

import json
import signal

from support.cluster import ROOT

APP = """
from dataclasses import dataclass

from tasuki import App, Next, NonRetryable, Relay, Retry, RunningTask, Task, Tasklet, phase


@dataclass
class Go: ...


class Job(Task[int, Go], name="job"):
    def initial(self, input):
        return Go()

    @phase(retry=Retry(attempts=3, initial_seconds=0.05))
    def go(self, task: RunningTask[int, Go]):
        if task.input < 0 or task.attempt == 1:
            raise OSError("no luck")
        return lambda tx: tx.send("r", str(task.input)) or Next.complete()


class Start(Tasklet, name="start"):
    def run(self, input: int | str, state, ctx):
        ctx.start_task(Job, input) if isinstance(input, int) else ctx.emit(input)


class Hasty(Task[int, Go], name="hasty"):
    def initial(self, input):
        return Go()

    @phase(retry=Retry(attempts=1000, initial_seconds=0.001, max_seconds=0.002))
    async def go(self, task: RunningTask[int, Go]):
        if task.input < 0:
            raise NonRetryable("no")
        if task.attempt < (task.input or 2):
            raise OSError("no luck")
        return Next.complete() if task.input else Next.receive(Go(), "wake")


class Later(Hasty, name="hasty", version=2):
    pass


class Launch(Tasklet, name="launch"):
    def run(self, input: int | str, state, ctx):
        ctx.signal("idle", "wake") if input == "wake" else ctx.start_task("hasty", input, id=None if input else "idle")


class Book(Tasklet, name="book", compensate_retry=Retry(attempts=3, initial_seconds=600, max_seconds=600)):
    def run(self, input, state, ctx):
        ctx.emit(input)

    def compensate(self, outputs, state, ctx):
        raise OSError("not yet")


class Refuse(Tasklet, name="refuse"):
    def run(self, input, state, ctx):
        raise NonRetryable("no")


app = App(Relay.flow("r", Start()), Job())
hasty = App(Relay.flow("r", Launch()), Hasty())
unmigrated = App(Relay.flow("r", Launch()), Later())
undoing = App(Relay.flow("in", Start()), Relay.steps("r", Book(), Refuse()), Job())
"""


def run(cluster, tmp_path, *inputs, app="app", flags=()):
    (tmp_path / "jobs.py").write_text(APP)
    text = "".join(json.dumps(each) + "\n" for each in inputs)
    flags = "--input", "-", "--format", "jsonl", *flags
    return cluster.run("run", f"jobs.py:{app}", *flags, input=text, cwd=tmp_path)


def test_it_waits_for_retries_and_what_tasks_send_back_and_shows_a_fault(cluster, tmp_path):
    done = run(cluster, tmp_path, 1, -1, 2)
    assert (done.returncode, sorted(done.stdout.split())) == (1, ['"1"', '"2"'])
    assert "of kind job is faulted: handler.failed\n  input: -1\nTraceback" in done.stderr
    assert "tasks: 2 completed, 1 faulted" in done.stderr


def test_it_says_once_that_a_hook_keeps_retrying_in_a_relay_that_a_task_has_fed(cluster, tmp_path):
    (tmp_path / "jobs.py").write_text(APP)
    (tmp_path / "in.jsonl").write_text("1\n")
    process = cluster.spawn("run", f"{tmp_path}/jobs.py:undoing", "--relay", "in", "--input", tmp_path / "in.jsonl")
    process.wait_for_log("node book of r has failed 1 time, and is still retrying: OSError: not yet")
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.log.count("still retrying")) == (130, 1)


def test_it_does_not_wait_for_a_task_that_waits_for_a_signal(cluster):
    done = cluster.run(
        "run", "examples/incidents.py", "--input", "examples/incidents.csv", "--relay", "watch", cwd=ROOT
    )
    assert (done.returncode, [json.loads(line)["pump"] for line in done.stdout.splitlines()]) == (0, ["north", "south"])
    assert "tasks: 1 completed, 1 waiting" in done.stderr


def test_it_waits_for_a_task_whose_retries_come_as_fast_as_it_looks(cluster, tmp_path):
    done = run(cluster, tmp_path, 200, app="hasty")
    assert (done.returncode, "tasks: 1 completed\n" in done.stderr) == (0, True)


def test_it_does_not_wait_for_a_task_that_failed_once_and_now_waits_for_a_signal(cluster, tmp_path):
    done = run(cluster, tmp_path, 0, app="hasty")
    assert (done.returncode, "tasks: 1 waiting\n" in done.stderr) == (0, True)


def test_a_blocked_task_fails_only_the_load_that_blocked_it(cluster, tmp_path):
    data = "--data", "state"
    assert run(cluster, tmp_path, 0, app="hasty", flags=data).returncode == 0
    done = run(cluster, tmp_path, "wake", app="unmigrated", flags=data)
    assert (done.returncode, "tasks: 1 blocked\n" in done.stderr) == (1, True)
    assert "task idle of kind hasty is blocked" in done.stderr

    done = run(cluster, tmp_path, -1, app="unmigrated", flags=data)
    assert (done.returncode, "tasks: 1 faulted\n" in done.stderr) == (1, True)
    assert "task idle of kind hasty is blocked" not in done.stderr

    done = run(cluster, tmp_path, 1, app="unmigrated", flags=data)
    assert (done.returncode, "tasks: 1 completed\n" in done.stderr) == (0, True)
    assert "still kept from before: 1 blocked task" in done.stderr


FEEDING = """
from jobs import *


class Feed(Job):
    @phase
    def go(self, task: RunningTask[int, Go]):
        return lambda tx: tx.send("flow", 1) or tx.send("saga", 2) or Next.complete()


class Refuse(Tasklet, name="refuse"):
    def run(self, input, state, ctx):
        raise NonRetryable(f"not {input}")


app = App(Relay.flow("r", Start()), Relay.flow("flow", Refuse()), Relay.steps("saga", Refuse()), Feed())
"""


def test_failures_in_the_relays_that_tasks_feed_are_shown(cluster, tmp_path):
    (tmp_path / "jobs.py").write_text(APP)
    (tmp_path / "feeding.py").write_text(FEEDING)
    done = cluster.run(
        "run", "feeding.py", "--relay", "r", "--input", "-", "--format", "jsonl", input="1", cwd=tmp_path
    )
    assert done.returncode == 1
    for words in "not 1", "not 2", "1 input from tasks failed in relay flow", "1 input from tasks failed in relay saga":
        assert words in done.stderr
