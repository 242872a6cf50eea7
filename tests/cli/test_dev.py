"""`tasuki dev`, as real processes."""

import signal
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from support.cluster import wait_until
from tasuki import SyncClient

APP = """
import asyncio, subprocess, time
from dataclasses import dataclass
from tasuki import App, Ctx, Next, Relay, RunningTask, State, Task, Tasklet, change, phase

STEP = 1

class Total(State):
    total: int = 0

    @change
    def add(self, n: int) -> None:
        self.total += n

class Sum(Tasklet, name="sum"):
    def run(self, input, state: Total, ctx: Ctx) -> None:
        if input == "spawn":
            subprocess.Popen(["sleep", "60"])
        state.add(STEP)
        ctx.emit(state.total)

class Negate(Tasklet, name="negate"):
    def run(self, input, state, ctx):
        ctx.emit(-input)

@dataclass
class Work: ...

class Slow(Task[str, Work, int], name="slow"):
    def initial(self, input):
        return Work()

    @phase
    async def work(self, task: RunningTask[str, Work]) -> Next:
        print("working at step", STEP)
        if STEP < 6:
            # The last of them blocks the host's loop.
            await asyncio.sleep(60) if STEP < 5 else time.sleep(60)
        return Next.complete(STEP)

app = App(Relay.flow("sums", Sum()), Slow())
"""


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "code" / "app.py"
    path.parent.mkdir()
    path.write_text(APP)
    return path


@pytest.fixture
def start(cluster, source):
    """Returns the process, once its host is attached, and a client."""
    started = []

    def start(*flags):
        dev = cluster.spawn("dev", source, "--listen=127.0.0.1:0", "--http=127.0.0.1:0", "--grace-seconds=0", *flags)
        started.append((dev, client := SyncClient(dev.wait_for_log(r"listening on (\S+),")[1])))
        dev.wait_for_log("is attached")
        return dev, client

    yield start
    for dev, client in started:
        client.close()
        dev.terminate()
        dev.wait()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_edits_are_loaded_mistakes_are_shown_and_data_is_kept(start, source):
    dev, client = start()
    with closing(HTTPConnection(dev.wait_for_log(r"the console is at http://(\S+)/")[1])) as console:
        console.request("GET", "/healthz")
        assert console.getresponse().status == 200
    assert client.call("sums", 0) == [1]

    source.write_text(APP + "def (")
    dev.wait_for_log(r"(?s)SyntaxError.*app.py, line \d+.*waiting for the next edit")
    client.send("sums", 0)
    source.write_text(APP.replace('"sums", Sum()', '"sums", Negate()'))
    dev.wait_for_log(r"(?s)topology.node_has_data.*waiting for the next edit")

    source.write_text(APP.replace('"sums", Sum()', '"sums", Sum(), Negate()').replace("STEP = 1", "STEP = 10"))
    assert client.call("sums", 0) == [-21]


def test_reloads_cost_a_running_task_nothing(start, source):
    """One counted attempt would fault it, and five counted deaths would block it."""
    dev, client = start()
    id = client.start("slow", "")
    for step in range(1, 6):
        dev.wait_for_log(f"working at step {step}")
        source.write_text(APP.replace("STEP = 1", f"STEP = {step + 1}"))
    assert client.wait(id, timeout=60).result == 6


@pytest.mark.parametrize(("number", "keeps"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_a_signal_leaves_no_process_and_only_the_data_that_was_asked_for(start, tmp_path, number, keeps):
    dev, client = start(*["--data", tmp_path / "data"] * keeps)
    client.call("sums", "spawn")
    children = psutil.Process(dev.pid).children(recursive=True)
    assert len(children) == 2
    dev.send_signal(number)
    assert dev.wait() == 0
    wait_until(lambda: all(map(has_ended, children)))
    assert "Traceback" not in dev.log and "waiting for the next edit" not in dev.log
    assert Path(dev.wait_for_log(r"with data in (\S+)")[1]).exists() == keeps
