"""`tasuki run` on apps whose Cells start tasks."""

import json

from support.cluster import ROOT

APP = """
from dataclasses import dataclass

from tasuki import App, Next, Relay, Retry, RunningTask, Task, Tasklet, phase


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


class Start(Tasklet, name="start", retry=Retry(attempts=7, initial_seconds=0.01)):
    def run(self, input: int | str, state, ctx):
        if input == "slow" and ctx.attempt < 7:
            raise OSError("not yet")
        ctx.start_task(Job, input) if isinstance(input, int) else ctx.emit(input)


app = App(Relay.flow("r", Start()), Job())
"""


def run(cluster, tmp_path, *inputs):
    (tmp_path / "jobs.py").write_text(APP)
    text = "".join(json.dumps(each) + "\n" for each in inputs)
    return cluster.run("run", "jobs.py", "--input", "-", "--format", "jsonl", input=text, cwd=tmp_path)


def test_it_waits_for_retries_and_what_tasks_send_back_and_shows_a_fault(cluster, tmp_path):
    done = run(cluster, tmp_path, 1, -1, 2)
    assert (done.returncode, sorted(done.stdout.split())) == (1, ['"1"', '"2"'])
    assert "of kind job is faulted: handler.failed\n  input: -1\nTraceback" in done.stderr
    assert "tasks: 2 completed, 1 faulted" in done.stderr


def test_it_says_once_that_a_cell_keeps_retrying(cluster, tmp_path):
    done = run(cluster, tmp_path, "slow")
    assert (done.returncode, done.stderr.count("still retrying: OSError: not yet")) == (0, 1)


def test_it_does_not_wait_for_a_task_that_waits_for_a_signal(cluster):
    done = cluster.run(
        "run", "examples/incidents.py", "--input", "examples/incidents.csv", "--relay", "watch", cwd=ROOT
    )
    assert (done.returncode, [json.loads(line)["pump"] for line in done.stdout.splitlines()]) == (0, ["north", "south"])
    assert "tasks: 1 completed, 1 waiting" in done.stderr
