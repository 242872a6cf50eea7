from support.embedded import states_of, values_of
from support.forms import app_of, status_of, status_when
from tasuki import Retry
from tasuki_proto import limits


async def test_state_is_rebuilt_from_init_state_and_only_the_changes_that_committed(form, serve, embedded):
    def tasklet():
        return form.counter(key_by="k", start=len, retry=Retry(3, 0.001))

    client = await serve(tasklet())
    await client.send_many("r", [{"k": "abc"} | more for more in ({}, {"failures": 2}, {"refuse": True}, {})])
    assert await values_of(client, "r") == [4, 5, 6]
    await embedded.restart(app_of(tasklet()))
    assert await client.call("r", {"k": "abc"}) == [7]


async def test_a_log_past_its_size_is_replaced_by_a_snapshot(form, serve, embedded):
    client = await serve(form.counter(compact_after_bytes=500))
    await client.call("r", {})
    assert (await status_of(client)).snapshots == 0
    await client.send_many("r", [{}] * 199)
    await status_when(client, lambda status: status.snapshots and not status.backlog)
    # Neither callback has a say in a snapshot of the same version.
    await embedded.restart(app_of(form.counter(start=lambda key: -1000, seed=lambda data: -1000)))
    assert await client.call("r", {}) == [201]


async def test_a_cell_too_large_to_snapshot_keeps_its_log_and_raises_an_alert(form, serve, embedded, monkeypatch):
    monkeypatch.setattr(limits, "SNAPSHOT_BYTES", 5)
    client = await serve(form.counter(key_by="k", compact_after_bytes=1))
    await client.send_many("r", [{"k": "a"}] * 3)
    status = await status_when(client, lambda status: status.alerts and not status.backlog)
    assert status.alerts["a"].startswith("limit.exceeded")
    assert status.snapshots == 0
    await embedded.stop_hosts()
    monkeypatch.undo()
    await embedded.add_host(app_of(form.counter(key_by="k", compact_after_bytes=1)))
    await client.send_many("r", [{"k": "a"}] * 20)
    await status_when(client, lambda status: status.snapshots and not status.alerts)
    assert await states_of(client, "r", "node") == {"a": {"total": 23}}


async def test_unloading_cold_cells_loses_nothing(form, embedded):
    loads = []
    client = await embedded.start()
    await embedded.add_host(app_of(form.counter(key_by="k", start=lambda key: loads.append(key) or 0)), cache_mib=1)
    for _ in range(2):
        await client.send_many("r", [{"k": n} for n in range(1500)])
        await client.drain("r")
    assert len(loads) > 1500
    assert await states_of(client, "r", "node") == {str(n): {"total": 2} for n in range(1500)}


async def test_scratch_is_replaced_by_what_run_returns_and_is_never_stored(form, serve, embedded):
    def run(self, input, state, ctx):
        ctx.emit(state)
        return input

    def tasklet():
        return form.tasklet(run, init_state=lambda self, key: "first")

    client = await serve(tasklet())
    await client.send_many("r", [0, None, "last"])
    assert await values_of(client, "r") == ["first", 0, 0]
    await embedded.restart(app_of(tasklet()))
    assert await client.call("r", 1) == ["first"]


async def test_scratch_is_not_rolled_back(form, serve):
    def run(self, input, state, ctx):
        state.append(ctx.attempt)
        if ctx.attempt == 1:
            raise OSError
        ctx.emit(state)

    client = await serve(form.tasklet(run, init_state=lambda self, key: [], retry=Retry(2, 0.001)))
    assert await client.call("r", None) == [[1, 2]]
