"""Each way that work can stall has its cause, and a remedy that works as printed."""

import asyncio
from datetime import timedelta

import pytest

from support.cluster import wait_until
from support.embedded import dead_letters_of, refused, values_of
from support.errands import Errand, cause_of, errand, tasks_reach
from support.forms import ClassForm, app_of, parked_cell, status_when
from support.stages import Script
from tasuki import App, Retry, SyncClient
from tasuki_controller.core.tuning import Tuning

pytestmark = pytest.mark.usefixtures("at_a_terminal")

SLOW_RETRY = Retry(attempts=5, initial_seconds=3600, max_seconds=3600)


async def test_nothing_to_do_and_nothing_of_that_name(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()), App(Errand()))
    await client.call("r", {"k": "a"})
    for target in "r", "r/node", "r/node/a", "cell:r/node/a", "errand":
        assert [finding.cause for finding in await client.admin.why(target)] == ["idle"]
    for target in "", "x", "r/", "r/x", "r/node/b", "task:r", "run:r/node":
        with refused("target.not_found"):
            await client.admin.why(target)
    assert "Nothing needs attention" in (await tasuki("status", "--check")).stdout


async def test_no_host(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()), App(Errand()))
    await embedded.stop_hosts()
    await client.send("r", {"k": "a"})
    await client.start("errand", {}, id="t")
    for target in "r", "r/node", "r/node/a", "errand", "t":
        assert "`tasuki host APP`" in (await cause_of(client, target, "no_host")).remedy
    [status] = await tasuki.json("status", "--check", exits=3)
    assert [problem["subject"] for problem in status["problems"]] == ["cell:r/node", "kind:errand"]


async def test_retrying(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter(retry=SLOW_RETRY)), App(Errand()))
    await client.send("r", {"k": "a", "failures": 9})
    await client.start("errand", {"raise": "as asked"}, id="t")
    for target in "r", "r/node/a", "t":
        finding = await cause_of(client, target, "retrying")
        assert "as asked" in finding.error.message and finding.until_ms and "Fix the cause" in finding.remedy
    await tasuki.follow("t", "task abort")
    assert (await client.wait("t")).status == "aborted"


@pytest.mark.parametrize("key", ["a", "", "-x", "a b/c", "it's `$HOME`", "\x1b[2J\n\\é\u202e"])
async def test_held(embedded, counter, tasuki, key):
    client = await embedded.start(app_of(counter(on_failure="hold")))
    await client.send_many("r", [{"k": key, "refuse": True}, {"k": key}])
    finding = await cause_of(client, "r", "held")
    assert finding.error.code == "handler.non_retryable"
    await tasuki.follow(finding.subject, "cell release")
    await cause_of(client, finding.subject, "held")
    await tasuki.follow("r", "cell release --skip")
    assert await values_of(client, "r") == [1]


async def test_more_held_cells_than_are_shown(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter(on_failure="hold")))
    await client.send_many("r", [{"k": n, "refuse": n < 8} for n in range(12)])
    await status_when(client, lambda status: status.parked_cells == 8)
    assert (await tasuki.follow("r", "cell list")).stdout.count("held") == 8


async def test_dead_letters(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()))
    await client.send("r", {"k": "a", "refuse": True})
    await cause_of(client, "r", "dead_letters")
    assert "as asked" in (await tasuki.follow("r", "dead list")).stdout
    await tasuki.follow("r", "dead redrive")
    assert [letter.id for letter in await dead_letters_of(client, "r")] == [2]


async def test_a_blocked_schema(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter(schema_version=2)))
    await client.call("r", {"k": "a", "n": 5})
    await embedded.restart(app_of(counter()))
    await client.send("r", {"k": "a"})
    assert (await cause_of(client, "r/node/a", "blocked")).error.code == "schema.too_new"
    assert "unknown (schema.too_new)" in (await tasuki("cell", "show", "r", "node", "a")).stdout
    await tasuki.follow("r", "cell delete")
    assert await values_of(client, "r") == [5, 1]


async def test_a_blocked_task(embedded, tasuki):
    client = await embedded.start(App(errand(version=2)))
    for id in "abcde":
        await client.start("errand", {"signal": "go"}, id=id)
    await tasks_reach(client, waiting=5)
    await embedded.restart(App(Errand()))
    for id in "abcde":
        await client.signal(id, "go")
    await tasks_reach(client, blocked=5)
    assert (await cause_of(client, "a", "blocked")).error.code == "schema.too_new"
    assert (await tasuki.follow("errand", "task list")).stdout.count("blocked") == 5
    await tasuki.follow("a", "task retry")
    await tasks_reach(client, blocked=5)
    await tasuki.follow("a", "task abort --force")
    assert (await client.wait("a")).status == "orphaned"


async def test_a_full_mailbox_behind_a_slow_handler(embedded, counter, tasuki):
    gate = asyncio.Event()

    async def forward(self, input, state, ctx):
        ctx.emit(input)

    slow = counter(before=lambda *_: gate.wait(), mailbox_capacity=2)
    client = await embedded.start(app_of(ClassForm().tasklet(forward, "first"), slow))
    await client.send_many("r", [{"k": "a"}] * 10)
    for target in "r", "r/node/a":
        assert "mailbox_capacity" in (await cause_of(client, target, "mailbox_full")).remedy
        assert "timeout_seconds" in (await cause_of(client, target, "slow")).remedy
    await cause_of(client, "r/first/", "mailbox_full")
    assert "cell:r/node/a" in (await tasuki.follow("r/first/", "why")).stdout
    gate.set()
    await client.drain("r")
    assert (await client.admin.status()).problems == []


async def test_paused(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()))
    await tasuki("relay", "pause", "r")
    await client.send("r", {"k": "a"})
    for target in "r", "r/node", "r/node/a":
        assert [finding.cause for finding in await client.admin.why(target)] == ["paused"]
    await tasuki.follow("r", "relay resume")
    assert await values_of(client, "r") == [1]


async def test_a_rate_limit(embedded):
    client = await embedded.start(App(errand(max_starts_per_second=0.001)))
    await client.execute("errand", {})
    await client.start("errand", {}, id="t")
    for target in "t", "errand":
        assert "max_starts_per_second" in (await cause_of(client, target, "rate_limit")).remedy


async def test_max_running(embedded, tasuki):
    client = await embedded.start(App(errand(name="an errand", max_running=1)))
    await client.start("an errand", {"hang": 1}, id="hog")
    await cause_of(client, "hog", "running")
    await client.start("an errand", {}, id="t")
    for target in "t", "an errand":
        assert "Raise max_running" in (await cause_of(client, target, "max_running")).remedy
    assert "hog" in (await tasuki.follow("t", "task list")).stdout


async def test_a_wait_on_a_child_that_waits_on_a_signal(embedded, tasuki):
    client = await embedded.start(App(Errand()))
    await client.start("errand", {"children": [{}, {"signal": "-go on"}]}, id="t")
    await tasks_reach(client, waiting=2, completed=1)
    assert [finding.cause for finding in await client.admin.why("t")] == ["children", "signal"]
    assert "2 tasks parked" in (await cause_of(client, "errand", "parked")).message
    assert len((await tasuki.follow("t", "task tree")).stdout.splitlines()) == 3
    await tasuki.follow("t", "task signal")
    assert (await client.wait("t")).status == "completed"


async def test_a_long_chain_is_followed_a_part_at_a_time(embedded, tasuki):
    client = await embedded.start(App(Errand()), tuning=Tuning(search_records=100))
    await client.start("errand", {"chain": 25}, id="t")
    await tasks_reach(client, waiting=26)
    assert "signal" not in [finding.cause for finding in await client.admin.why("t")]
    assert "waits for the signal 'go'" in (await tasuki.follow("t", "why")).stdout


async def test_a_wait_on_a_timer(embedded, tasuki):
    async def run(self, input, state, ctx):
        ctx.set_timer("ring", after=timedelta(hours=5))

    alarm = ClassForm().tasklet(run, on_timer=lambda self, firing, state, ctx: None)
    client = await embedded.start(app_of(alarm), App(Errand()))
    await client.call("r", {})
    await client.start("errand", {"sleep": 3600}, id="t")
    assert (await cause_of(client, "t", "timer")).until_ms
    assert "'ring' fires in 5 h" in (await cause_of(client, "r/node/", "timer")).message
    await tasuki.follow("r", "cell list")


async def test_a_wait_on_the_watermark(embedded):
    async def run(self, input, state, ctx):
        ctx.set_event_timer("close", 5000)

    members = {"on_timer": lambda self, firing, state, ctx: None, "event_time": lambda self, input: 1000}
    client = await embedded.start(app_of(ClassForm().tasklet(run, key_by="k", **members)))
    await client.call("r", {"k": "a"})
    for target in "r", "r/node/a":
        assert "client.advance" in (await cause_of(client, target, "timer")).remedy


async def test_a_task_that_calls_a_held_cell(embedded, counter):
    client = await embedded.start(app_of(counter(on_failure="hold")), App(Errand()))
    await client.start("errand", {"call": "r", "value": {"k": "a", "refuse": True}}, id="t")
    await parked_cell(client, "handler.non_retryable")
    assert [finding.cause for finding in await client.admin.why("t")] == ["children", "call", "held"]


@pytest.mark.parametrize("verb", ["retry", "skip"])
async def test_a_stuck_unwind(embedded, tasuki, verb):
    script = Script()
    client = await embedded.start(script.chain("ab"))
    assert (await client.run("r", {"refuse": ["b"], "fail": ["compensate a"]}, id="run/1")).status == "stuck"
    for target in "r", "r/run/1":
        assert "is down" in (await cause_of(client, target, "stuck")).error.message
    assert "compensate of a" in (await tasuki("saga", "show", "r", "run/1")).stdout
    script.mended = True
    await tasuki.follow("r/run/1", f"saga {verb}")
    assert (await client.wait_run("r", "run/1")).status == "compensated"
    await cause_of(client, "r/run/1", "ended")


async def test_a_run_is_traced_to_the_cell_that_holds_it_up(embedded):
    script = Script()
    client = await embedded.start(script.chain("a"))
    await client.start_run("r", {"wait": ["a"]}, id="x")
    assert (await cause_of(client, "r/x", "slow")).subject.startswith("cell:r/a")


def test_a_handler_that_blocks_the_event_loop(cluster, tmp_path):
    (tmp_path / "frozen.py").write_text(FROZEN)
    cluster.start_controller()
    cluster.start_host(tmp_path / "frozen.py")
    with SyncClient(cluster.address) as client:
        client.send("r", 1)
        [finding] = wait_until(lambda: [each for each in client.admin.why("r") if each.cause == "slow"])
    assert "async def" in finding.remedy


FROZEN = """
import time
from tasuki import App, Relay, Tasklet

class Frozen(Tasklet, name="frozen"):
    async def run(self, input, state, ctx):
        time.sleep(100)

app = App(Relay.flow("r", Frozen()))
"""
