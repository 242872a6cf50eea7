"""`tasuki run` on apps whose tasks feed another relay than the one that is loaded."""

import pytest

APP = """
import time
from dataclasses import dataclass

from tasuki import App, Next, NonRetryable, Relay, Remote, RunningTask, Task, Tasklet, phase


@dataclass
class Go: ...


class Feed(Task[int, Go], name="feed"):
    def initial(self, input):
        return Go()

    @phase
    def go(self, task: RunningTask[int, Go]):
        return lambda tx: tx.send("fed", task.input) or Next.complete()


class Start(Tasklet, name="start"):
    def run(self, input: int, state, ctx):
        if input:
            ctx.start_task(Feed, input)


class Check(Tasklet, name="check"):
    def run(self, input: int, state, ctx):
        if input < 0:
            raise NonRetryable("it is negative")


class Hold(Check, on_failure="hold"):
    pass


class Book(Tasklet, name="book"):
    def run(self, input, state, ctx):
        ctx.emit(input)

    def compensate(self, outputs, state, ctx):
        if outputs == [-1]:
            raise NonRetryable("it cannot be undone")


class Countdown(Tasklet, name="countdown"):
    def event_time(self, input: int):
        return 10 - input

    def run(self, input: int, state, ctx):
        ctx.set_event_timer("due", at=ctx.now(), payload=input)

    def on_timer(self, firing, state, ctx):
        time.sleep(0.1)
        if firing.payload > 1:
            ctx.start_task(Feed, firing.payload - 1)


def feeding(relay):
    return App(Relay.flow("in", Start()), relay, Feed())


dead = feeding(Relay.flow("fed", Check()))
held = feeding(Relay.flow("fed", Hold()))
saga = feeding(Relay.steps("fed", Book(), Check()))
partial = feeding(Relay.flow("fed", Remote("elsewhere")))
timed = feeding(Relay.flow("fed", Countdown()))
"""


@pytest.fixture
def run(cluster, tmp_path):
    (tmp_path / "feeds.py").write_text(APP)

    def run(app, *numbers):
        flags = "--relay", "in", "--input", "-", "--format", "jsonl", "--data", "state"
        return cluster.run("run", f"feeds.py:{app}", *flags, input="".join(f"{n}\n" for n in numbers), cwd=tmp_path)

    return run


@pytest.mark.parametrize(
    ("app", "words"),
    [
        ("dead", ["dead letter 1 at node check", "row: -1", "it is negative", "failed in relay fed"]),
        ("held", ["of check is held: handler.non_retryable"]),
        ("saga", ["is stuck at node book", "row: -1", "it cannot be undone", "failed in relay fed"]),
        ("partial", ["fed: this app does not serve node elsewhere"]),
    ],
)
def test_an_input_that_does_not_get_through_fails_only_the_load_that_sent_it(run, app, words):
    done = run(app, -1)
    assert (done.returncode, [each for each in words if each not in done.stderr]) == (1, []), done.stderr
    later = run(app, 0)
    assert (later.returncode, "fed" in later.stderr) == (0, False), later.stderr


def test_only_the_first_few_dead_letters_are_shown(run):
    done = run("dead", *[-1] * 20)
    assert done.stderr.count("row: -1") == 5 and "20 inputs from tasks failed in relay fed" in done.stderr


def test_it_waits_for_the_event_timers_that_are_due_there_and_the_tasks_that_they_start(run):
    done = run("timed", 3)
    assert (done.returncode, "tasks: 3 completed\n" in done.stderr) == (0, True), done.stderr


@pytest.mark.parametrize("relay", ["in", "fed"])
def test_it_does_not_wait_for_a_paused_relay(run, cluster, tmp_path, relay):
    assert run("dead", 0).returncode == 0
    controller = cluster.start_controller("--data", tmp_path / "state")
    assert cluster.run("relay", "pause", relay).returncode == 0
    controller.kill9()
    done = run("dead", 1)
    assert (done.returncode, "the relay is paused" in done.stderr) == (1, True), done.stderr
