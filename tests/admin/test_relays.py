import asyncio
from datetime import timedelta

from support.cluster import ROOT
from support.embedded import collect, eventually, refused, states_of, values_of
from support.errands import Errand, cause_of
from support.forms import app_of, status_of, status_when
from support.stages import Script
from tasuki import App, Relay, SyncClient
from tasuki_controller.core import keys
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.recovery import open_disk


def test_a_pause_survives_kill_9_and_accepts_input_meanwhile(cluster):
    cluster.start_controller("--mailbox-capacity", "2")
    cluster.start_host(ROOT / "examples/flights.py")
    flight = {"origin": "CTS", "delay": 1}
    with SyncClient(cluster.address) as client:
        client.admin.pause_relay("flights")
        client.send_many("flights", [flight] * 10)
        cluster.controller.kill9()
        cluster.start_controller()
        client.send("flights", flight)
        with refused("call.timeout"):
            client.call("flights", flight, timeout=0.5)
        [relay] = client.admin.relays()
        assert (relay.paused, relay.backlog, relay.settled) == (True, 12, 0)
        client.admin.resume_relay("flights")
        client.drain("flights")
        assert client.state("flights", "delays", "CTS")["flights"] == 12


async def test_a_pause_lets_waiting_senders_go_and_a_resume_runs_what_was_queued(embedded, counter):
    gate = asyncio.Event()
    client = await embedded.start(app_of(counter(before=lambda *_: gate.wait(), mailbox_capacity=2)))
    sending = asyncio.create_task(client.send_many("r", [{"k": "a"}] * 40))
    await cause_of(client, "r", "slow")
    await client.admin.pause_relay("r")
    await sending
    gate.set()
    await status_when(client, lambda status: status.settled)
    assert (await client.admin.describe_cell("r", "node", "a")).cell.status == "queued"
    await client.admin.resume_relay("r")
    assert await values_of(client, "r") == list(range(1, 41))


async def test_compacting_keeps_every_state_and_ends_its_history(embedded, form, tasuki):
    app = app_of(form.counter(key_by="k"))
    client = await embedded.start(app, tuning=Tuning(page_records=4))
    await client.send_many("r", [{"k": n % 10} for n in range(30)])
    before = await states_of(client, "r", "node")
    assert await tasuki.json("relay", "compact", "r", "--yes") == [{"compacted": 10}]
    assert await client.admin.compact_relay("r", "node") == 0
    await embedded.restart(app)
    assert await states_of(client, "r", "node") == before
    assert (await client.admin.cell_history("r", "node", 3)).first_seq == 3


async def test_compacting_needs_a_host_and_a_relay_that_runs(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()))
    await tasuki("relay", "compact", "r", "x", "--yes", exits="node.not_found")
    await client.admin.pause_relay("r")
    with refused("relay.paused"):
        await client.admin.compact_relay("r")
    await client.admin.resume_relay("r")
    await embedded.stop_hosts()
    with refused("host.unavailable"):
        await client.admin.compact_relay("r")


async def test_dropping_a_reader_lets_the_output_trim(embedded, counter, tasuki):
    relay = Relay.flow("r")
    relay.output("out", relay.add(counter()), retention_seconds=0.001)
    client = await embedded.start(App(relay), tuning=Tuning(sweep_ms=10))
    await collect(client.read("r", reader="gone"))
    await client.call("r", {"k": "a"})
    await asyncio.sleep(0.05)
    assert "gone at 0" in (await tasuki("relay", "show", "r")).stdout
    assert await values_of(client, "r") == [1]
    await tasuki("relay", "drop-reader", "r", "out", "gome", "--yes", exits="reader.not_found")
    await tasuki("relay", "drop-reader", "r", "out", "gone", "--yes")

    async def is_trimmed():
        return (await client.admin.describe_relay("r")).outputs["out"].start == 1

    await eventually(is_trimmed)


async def tables_in(embedded):
    """Those that belong to a relay, a node or an output."""
    await embedded.stop_controller()
    with open_disk(embedded.directory) as disk:
        found = {key[:1] for key, _ in disk.scan(b"\0", b"\xff")}
    await embedded.start_controller()
    return found - {keys.META, keys.SESSION, keys.REPLY, keys.EXPIRY}


async def test_deleting_a_flow_leaves_nothing_in_the_store(embedded, counter, tasuki):
    async def before(input, ctx):
        ctx.set_timer("ring", after=timedelta(days=1), payload="x" * 1000)

    members = {"key_by": None, "cells_for": lambda self, input: input["k"], "on_timer": lambda self, f, s, ctx: None}
    client = await embedded.start(app_of(counter(before=before, on_failure="hold", **members)))
    await client.send_many("r", [{"k": "a"}] * 100, ids=map(str, range(100)))
    await client.drain("r")
    await client.admin.compact_relay("r")
    await client.send_many("r", [{"k": "b"}] * 100 + [{"k": "c", "refuse": True}, {"k": None}])
    await status_when(client, lambda status: status.backlog == status.parked_cells == 1)
    await tasuki("relay", "delete", "r", "--yes", exits="relay.busy")
    await embedded.stop_hosts()
    assert len(await tables_in(embedded)) > 10
    await tasuki("relay", "delete", "r", "--yes")
    assert await tables_in(embedded) == set()
    await embedded.add_host(app_of(counter()))
    await client.send("r", {"k": "a"}, id="0")
    assert await values_of(client, "r") == [1]


async def test_deleting_a_steps_relay_waits_for_its_runs_and_its_schedules(embedded):
    client = await embedded.start(Script().chain("ab", deadline_seconds=3600))
    await client.run("r", {"pad": "x" * 5000})
    await client.run("r", {"refuse": ["b"]})
    await embedded.stop_hosts()
    await client.start_run("r", {}, id="late")
    with refused("relay.busy", "unfinished"):
        await client.admin.delete_relay("r")
    await client.cancel_run("r", "late")
    await embedded.add_host(Script().chain("ab", deadline_seconds=3600))
    await client.wait_run("r", "late")
    await embedded.stop_hosts()
    await client.admin.add_schedule("s", "0 0 1 1 *", relay="r")
    with refused("relay.busy", "schedule 's'"):
        await client.admin.delete_relay("r")
    await client.admin.remove_schedule("s")
    await client.admin.delete_relay("r")
    assert await tables_in(embedded) == set()


async def test_deleting_an_instance_answers_all_who_wait(embedded, counter):
    async def before(input, ctx):
        if input.get("hang"):
            await asyncio.Future()

    client = await embedded.start(app_of(counter(before=before, mailbox_capacity=2)), App(Errand()))
    await client.create_relay("r", "copy")
    await client.call("copy", {"k": "a"})
    call = asyncio.create_task(client.call("copy", {"k": "a", "hang": True}, id="same"))
    await status_when(client, lambda status: status.backlog, relay="copy")
    others = [
        client.call("copy", {"k": "a", "hang": True}, id="same"),
        collect(client.read("copy", start=1, follow=True)),
        client.admin.compact_relay("copy"),
        client.send_many("copy", [{"k": "a"}] * 5),
        client.drain("copy"),
        client.execute("errand", {"call": "copy", "value": {"k": "a"}}),
    ]
    waiting = asyncio.gather(call, *others, return_exceptions=True)
    await status_when(client, lambda status: status.backlog == 7, relay="copy")
    await cause_of(client, "copy", "slow")
    await client.admin.delete_relay("copy")
    *errors, sent, drained, outcome = await waiting
    assert [error.code for error in errors] == ["input.dropped"] * 2 + ["relay.not_found", "node.not_found"]
    assert (sent, drained, outcome.result) == (None, None, [None])
    assert await client.call("r", {"k": "a"}) == [1]


async def test_creating_an_instance_and_dropping_a_node(embedded, counter, tasuki, tmp_path):
    client = await embedded.start(app_of(counter()))
    seeds = tmp_path / "seeds.json"
    await tasuki("relay", "create", "r", "copy", "--init-values", seeds, exits="file.unreadable")
    seeds.write_text("[]")
    await tasuki("relay", "create", "r", "copy", "--init-values", seeds, exits="file.malformed")
    seeds.write_text('{"node": {"a": {"total": 7}}}')
    await tasuki("relay", "create", "r", "copy", "--init-values", seeds)
    assert await client.call("copy", {"k": "a"}) == [8]
    history = await client.admin.cell_history("copy", "node", "a", seq=0)
    assert (history.state, history.changes) == ({"total": 7}, {})
    await tasuki("relay", "drop-node", "copy", "node", "--yes")
    assert (await status_of(client, relay="copy")).cells == 0
