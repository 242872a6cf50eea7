"""Each metric moves when it should, as Prometheus would see it."""

import asyncio
import re
from contextlib import AsyncExitStack
from datetime import timedelta

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.cluster import ROOT
from support.embedded import Embedded, eventually
from support.one_phase import Step, errand
from support.stages import QUICK, Script, stage
from tasuki import App, Next, Relay, State, Tasklet, change
from tasuki_controller import server
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.metrics import catalog


class Scraped(Embedded):
    async def start_controller(self):
        self._controller = AsyncExitStack()
        controller = await self._controller.enter_async_context(
            server.serve(self.directory, self.address, tuning=self.tuning)
        )
        self.address, self.metrics = controller.address, controller.metrics

    def samples(self, name):
        body, content_type = self.metrics.prometheus()
        assert content_type.startswith("text/plain")
        families = text_string_to_metric_families(body.decode())
        return [sample for family in families for sample in family.samples if sample.name == f"tasuki_{name}"]

    def __call__(self, name, **labels):
        """The sum of the series with these labels, of which there must be some."""
        values = [sample.value for sample in self.samples(name) if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    async def reaches(self, value, name, **labels):
        async def probe():
            return (self(name, **labels) or 0) >= value

        await eventually(probe)


@pytest.fixture
async def metric(tmp_path):
    system = Scraped(tmp_path / "data")
    yield system
    await system.close()


def echo(_, input, state, ctx):
    ctx.emit(input)


async def test_rates_backlog_and_latency(metric):
    app = App(Relay.flow("r", stage("a", echo, cells_for=lambda _, input: input)))
    client = await metric.start(app)
    assert (metric("hosts"), metric("node_hosts"), metric("inputs_accepted_total")) == (1, 1, 0)
    await metric.stop_hosts()
    await client.create_relay("r", "other")
    for relay in "r", "other":
        await client.send_many(relay, [1, 2, 3])
    assert (metric("backlog"), metric("backlog_size_bytes"), metric("node_hosts")) == (6, 6, 0)
    await metric.add_host(app)
    await asyncio.gather(client.drain("r"), client.drain("other"))
    assert [sample.labels for sample in metric.samples("backlog")] == [{"relay": "r", "node": "a"}]
    assert [metric(name) for name in ("backlog", "inputs_accepted_total", "inputs_settled_total")] == [0, 6, 6]
    assert metric("cells") == 6 and metric("inputs_latency_seconds_count") >= 2
    assert metric("leases_duration_seconds_count") >= 2
    for name in "sync", "turn":
        assert metric(f"{name}_duration_seconds_sum") > 0
        assert metric(f"{name}_duration_seconds_bucket", le="+Inf") == metric(f"{name}_duration_seconds_count")


async def test_retries_dead_letters_and_held_cells(metric):
    def fail(_, input, state, ctx):
        raise OSError

    client = await metric.start(
        App(Relay.flow("r", stage("a", fail)), Relay.flow("h", stage("b", fail, on_failure="hold")))
    )
    await client.send("r", 1)
    await client.drain("r")
    assert [metric(name, relay="r") for name in ("retries_total", "dead_letters_total", "dead_letters_kept")] == [1] * 3
    await client.redrive("r")
    await client.drain("r")
    assert (metric("dead_letters_total"), metric("dead_letters_kept")) == (2, 1)
    await client.send("h", 1)
    await metric.reaches(1, "cells_parked", relay="h", reason="held")


async def test_leases(metric):
    async def run(_, input, state, ctx):
        await asyncio.Future()

    client = await metric.start(App(Relay.flow("r", stage("a", run))))
    await client.send("r", 1)
    await metric.reaches(1, "leases_held")
    assert (metric("leases_granted_total"), metric("leases_lost_total")) == (1, 0)
    await metric.stop_hosts()
    await metric.reaches(1, "leases_lost_total")
    assert (metric("leases_held"), metric("hosts")) == (0, 0)


async def test_timers(metric):
    def run(_, input, state, ctx):
        ctx.set_timer("late", at=ctx.now() - 5000)
        ctx.set_timer("far", after=timedelta(days=1))

    client = await metric.start(App(Relay.flow("r", stage("a", run, on_timer=lambda _, firing, state, ctx: None))))
    await client.send("r", 1)
    await metric.reaches(1, "timers_fired_total")
    assert (metric("timers_pending"), metric("timers_lag_seconds_count")) == (1, 1)
    assert metric("timers_lag_seconds_sum") >= 5 and metric("timers_lag_seconds_bucket", le="2.5") == 0


async def test_evictions(metric):
    class Count(State):
        n: int = 0

        @change
        def added(self) -> None:
            self.n += 1

    class Counter(Tasklet, name="counter", key_by="k", idle_ttl_seconds=1):
        def run(self, input: dict, state: Count, ctx) -> None:
            state.added()

    client = await metric.start(tuning=Tuning(cached_cells=8, sweep_ms=50))
    await metric.add_host(App(Relay.flow("r", Counter())), cache_mib=0)

    async def reloads():
        for k in range(2):
            await client.call("r", {"k": k})
        return metric("cells_reloaded_total")

    await eventually(reloads)
    for k in range(20):
        await client.call("r", {"k": k})
    assert metric("evictions_total", cache="cells") >= 1
    await metric.reaches(20, "cells_expired_total")


async def test_runs(metric):
    script = Script()
    client = await metric.start(script.chain("ab"), tuning=Tuning(cached_runs=1))
    await asyncio.gather(*(client.run("r", input) for input in ({}, {}, {"refuse": ["b"]})))
    await client.run("r", {"refuse": ["b", "compensate a"]})
    assert (metric("runs_started_total"), metric("runs"), metric("runs", status="stuck")) == (4, 1, 1)
    assert [metric("runs_duration_seconds_count", status=status) for status in ("completed", "compensated")] == [2, 1]
    assert metric("evictions_total", cache="runs") >= 1


async def test_tasks(metric):
    def act(task):
        if task.checkpoint.n:
            return Next.receive(Step(2), "never") if task.input == "wait" else Next.complete()
        if task.attempt == 1:
            raise OSError
        return Next.sleep(Step(1), timedelta(milliseconds=1))

    client = await metric.start(App(errand(act, retry=QUICK)), tuning=Tuning(cached_tasks=1))
    await client.execute("errand", None)
    names = "tasks_started_total", "tasks_retries_total", "tasks_wakeup_lag_seconds_count", "tasks_leases_granted_total"
    assert [metric(name, kind="errand") for name in names] == [1, 1, 1, 3]
    assert (metric("tasks_duration_seconds_count", status="completed"), metric("tasks")) == (1, 0)
    await client.start("errand", "wait")
    await metric.reaches(1, "tasks", status="waiting")
    await metric.reaches(1, "evictions_total", cache="tasks")


async def test_a_task_that_times_out_loses_its_lease(metric):
    async def hang(tx):
        await asyncio.Future()

    client = await metric.start(App(errand(lambda task: hang, timeout_seconds=0.05)))
    await client.execute("errand", None)
    assert (metric("tasks_leases_lost_total"), metric("tasks_duration_seconds_count", status="faulted")) == (1, 1)


async def test_a_disabled_sdk_gives_an_empty_page(metric, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    await metric.start()
    assert metric.metrics.prometheus()[0] == b""


def test_every_metric_is_in_the_manual():
    documented = set(re.findall(r"`([a-z_.]+)`", (ROOT / "docs/telemetry.md").read_text()))
    assert {*catalog.COUNTERS, *catalog.GAUGES, *catalog.HISTOGRAMS} <= documented
