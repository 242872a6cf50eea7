import asyncio
from datetime import timedelta

import pytest

from support.embedded import collect, eventually, refused, states_of, values_of
from support.forms import app_of, parked_cell, status_of, status_when
from tasuki import NonRetryable, Retry
from tasuki_controller.core.tuning import Tuning


def added(n):
    return {"name": "added", "args": {"n": n}}


async def test_history_gives_the_state_at_every_seq(embedded, form):
    client = await embedded.start(app_of(form.counter(key_by="k")))
    await client.send_many("r", [{"k": "a", "n": n} for n in range(1, 30)])
    await client.call("r", {"k": "a", "n": 30})
    for seq in range(31):
        history = await client.admin.cell_history("r", "node", "a", seq=seq, limit=2)
        assert history.state == {"total": sum(range(seq + 1))}
        assert history.changes == {n: added(n) for n in (seq - 1, seq) if n > 0}
    assert (await client.admin.cell_history("r", "node", "a", limit=0)).changes == {}
    with refused("request.invalid", "0 to 30"):
        await client.admin.cell_history("r", "node", "a", seq=31)
    assert await client.call("r", {"k": "a"}) == [466]


async def test_history_across_a_snapshot_and_a_migration(embedded, form):
    client = await embedded.start(app_of(form.counter(key_by="k")))
    await client.send_many("r", [{"k": "a", "n": 1}, {"k": "a", "n": 2}])
    await client.drain("r")
    await client.admin.compact_relay("r")
    await client.call("r", {"k": "a", "n": 4})
    with refused("cell.history_trimmed", "2 to 3"):
        await client.admin.cell_history("r", "node", "a", seq=1)
    migrations = {
        "migrate_state": lambda self, version, data: {"cents": data["total"] * 100},
        "migrate_change": lambda self, version, change: added(change["args"]["n"] * 100),
    }
    newer = form.counter(key_by="k", field="cents", schema_version=2, min_readable_schema_version=1, **migrations)
    await embedded.restart(app_of(newer))
    assert (await client.admin.cell_history("r", "node", "a", seq=2)).state == {"cents": 300}
    history = await client.admin.cell_history("r", "node", "a")
    assert (history.state, history.changes) == ({"cents": 700}, {3: added(4)})
    await client.call("r", {"k": "a", "n": 5})
    history = await client.admin.cell_history("r", "node", "a")
    assert (history.first_seq, history.state, history.changes) == (3, {"cents": 705}, {4: added(5)})


async def test_the_history_command_pages_backwards(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter(key_by=None)), tuning=Tuning(page_records=3))
    await client.send_many("r", [{"n": n} for n in range(1, 11)])
    await client.drain("r")
    pages = await tasuki.pages("cell", "history", "r", "node", "--limit", 4)
    assert [sorted(map(int, page["changes"])) for [page] in pages] == [[7, 8, 9, 10], [3, 4, 5, 6], [1, 2]]
    assert [page["state"]["total"] for [page] in pages] == [55, 21, 3]
    assert (await tasuki("cell", "history", "r", "node", "--all", "--limit", 1)).stdout.count("added") == 10
    await tasuki("cell", "show", "r", "node", "a", exits="cell.not_found")
    await embedded.stop_hosts()
    await tasuki("cell", "history", "r", "node", exits="host.unavailable")
    [shown] = await tasuki.json("cell", "show", "r", "node")
    assert (shown["cell"]["change_seq"], shown["state_error"]["code"]) == (10, "host.unavailable")


async def test_deleting_a_running_cell_fences_its_attempt(embedded, form):
    gate, attempts = asyncio.Event(), []

    async def before(input, ctx):
        if input.get("wait"):
            attempts.append(ctx.attempt)
            await gate.wait()

    app = app_of(form.counter(key_by="k", before=before))
    client = await embedded.start(app)
    await client.call("r", {"k": "a", "n": 100})
    await client.send_many("r", [{"k": "a", "wait": True}, {"k": "a"}])
    await eventually(lambda: asyncio.sleep(0, attempts))
    await client.admin.delete_cell("r", "node", "a")
    gate.set()
    assert await values_of(client, "r") == [100, 1, 2]
    await embedded.restart(app)
    assert await states_of(client, "r", "node") == {"a": {"total": 2}}


async def test_deleting_a_retrying_cell_keeps_its_input(embedded, counter):
    mended = []

    async def before(input, ctx):
        if input.get("flaky") and not mended:
            raise OSError("down")

    retry = Retry(attempts=10_000, initial_seconds=0.05, max_seconds=0.05)
    client = await embedded.start(app_of(counter(before=before, retry=retry)))
    await client.send_many("r", [{"k": "a", "n": 100}, {"k": "a", "flaky": True}])
    await parked_cell(client, "handler.failed")
    await client.admin.delete_cell("r", "node", "a")
    mended.append(True)
    assert await values_of(client, "r") == [100, 1]
    assert (await status_of(client)).cells == 1


async def test_deleting_a_held_cell_leaves_its_input_held(embedded, counter):
    app = app_of(counter(on_failure="hold"))
    client = await embedded.start(app)
    await client.send_many("r", [{"k": "a", "n": 100}, {"k": "a", "refuse": True}, {"k": "a"}])
    await parked_cell(client, "handler.non_retryable")
    await client.admin.delete_cell("r", "node", "a")
    await embedded.restart(app)
    found = await client.admin.describe_cell("r", "node", "a")
    assert (found.cell.status, found.cell.change_seq, found.inputs[0]["refuse"]) == ("held", 0, True)
    await client.admin.release_cell("r", "node", "a", skip=True)
    assert await values_of(client, "r") == [100, 1]


def with_timer(counter, on_timer, seconds, **members):
    async def before(input, ctx):
        if input.get("ring"):
            ctx.set_timer("ring", after=timedelta(seconds=seconds))

    return app_of(counter(before=before, on_timer=on_timer, **members))


@pytest.mark.parametrize("error", [NonRetryable("no"), OSError("no")], ids=["held", "retrying"])
async def test_deleting_a_cell_takes_its_failing_timer_with_it(embedded, counter, error):
    def on_timer(self, firing, state, ctx):
        raise error

    retry = Retry(attempts=5, initial_seconds=3600, max_seconds=3600)
    app = with_timer(counter, on_timer, 0.001, on_failure="hold", retry=retry)
    client = await embedded.start(app)
    await client.call("r", {"k": "a", "ring": True})
    await status_when(client, lambda status: status.parked_cells)
    await client.admin.delete_cell("r", "node", "a")
    for _ in range(2):
        status = await status_of(client)
        assert (status.cells, status.timers, status.parked_cells) == (0, 0, 0)
        await embedded.restart(app)
    assert await client.call("r", {"k": "a"}) == [1]


async def test_deleting_a_cell_that_is_in_line_for_its_timer(embedded, counter):
    gate, started = asyncio.Event(), asyncio.Event()

    async def before(input, ctx):
        if input.get("ring"):
            ctx.set_timer("ring", after=timedelta(milliseconds=1))
            started.set()
            await gate.wait()

    client = await embedded.start(app_of(counter(before=before, on_timer=lambda self, f, s, ctx: ctx.emit("rang"))))
    await client.send("r", {"k": "a", "ring": True})
    await started.wait()
    await client.admin.pause_relay("r")
    gate.set()
    await status_when(client, lambda status: status.timers)

    async def is_due():
        return (await client.admin.describe_cell("r", "node", "a")).cell.status == "queued"

    await eventually(is_due)
    await client.admin.delete_cell("r", "node", "a")
    await client.admin.resume_relay("r")
    await client.call("r", {"k": "b"})
    assert await states_of(client, "r", "node") == {"b": {"total": 1}}
    assert await client.call("r", {"k": "a"}) == [1]
    assert await values_of(client, "r") == [1, 1, 1]


async def test_a_cell_is_shown_with_its_timers(embedded, counter, tasuki):
    client = await embedded.start(with_timer(counter, lambda self, firing, state, ctx: None, 3600))
    await client.call("r", {"k": "a", "ring": True})
    shown = (await tasuki("cell", "show", "r", "node", "a")).stdout
    assert '{"total":1}' in shown and "ring   wall" in shown


async def test_a_cell_whose_first_input_is_slow_is_listed(embedded, counter):
    client = await embedded.start(app_of(counter(before=lambda *_: asyncio.Future())))
    await client.send("r", {"k": "a"})
    [cell] = await eventually(lambda: collect(client.admin.cells("r", "node", status="running")))
    assert (cell.key, cell.backlog) == ("a", 1)
