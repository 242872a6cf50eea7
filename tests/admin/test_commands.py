"""What the commands do, and how they exit."""

import asyncio

import pytest
import typer

from support.cluster import ROOT
from support.embedded import collect, dead_letters_of, eventually, refused, values_of
from support.errands import Errand, tasks_reach
from support.forms import app_of, status_of
from support.stages import Script
from tasuki import App, SyncClient
from tasuki_cli.main import cli


def flags_of(command, path=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from flags_of(inner, (*path, name))
    yield from ((path, each) for each in command.params if path and each.param_type_name == "option")


def test_every_flag_has_a_variable_and_only_harmless_ones_are_shared():
    shared = {"--controller", "--json", "--limit", "--after", "--all", "--oldest-first"}
    shared |= {"--token", "--token-file", "--ca", "--client-cert", "--client-key", "--tokens"}
    # The controller's own, so that an import moves the directory that it would serve.
    shared |= {"--data", "--log", "--shards"}
    flags = [(path, flag) for path, flag in flags_of(typer.main.get_command(cli)) if len(path) > 1]
    assert flags
    for path, flag in flags:
        own, general = ("_".join(["TASUKI", *p, flag.opts[0][2:]]).upper().replace("-", "_") for p in (path, ()))
        assert flag.help and (flag.envvar == own or (flag.envvar == general and flag.opts[0] in shared))


@pytest.mark.parametrize(
    "command",
    [
        "relay compact copy",
        "relay drop-node copy node",
        "relay drop-reader copy out me",
        "relay delete copy",
        "cell delete copy node a",
        "dead drop copy",
    ],
)
async def test_what_destroys_data_needs_consent(embedded, counter, tasuki, request, command):
    client, words = await embedded.start(app_of(counter())), command.split()
    await client.create_relay("r", "copy")
    await client.send_many("copy", [{"k": "a"}, {"k": "a", "refuse": True}])
    await values_of(client, "copy", reader="me")

    async def picture():
        return [await client.admin.describe_relay(each.name) async for each in client.admin.relays()]

    before, stray = await picture(), {"TASUKI_YES": "1", "TASUKI_FORCE": "1", "TASUKI_ALL": "1"}
    assert "--yes" in (await tasuki(*words, answer="y\n", exits=2, **stray)).stderr
    request.getfixturevalue("at_a_terminal")
    await tasuki(*words, answer="\n", exits=1)
    assert await picture() == before
    await tasuki(*words, **{"_".join(["TASUKI", *words[:2], "YES"]).upper().replace("-", "_"): "1"})
    assert await picture() != before


async def test_dead_letters(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()))
    await client.send_many("r", [{"k": "a", "refuse": True, "n": n} for n in range(1, 5)])
    await client.drain("r")
    assert '"n":2' in (await tasuki("dead", "show", "r", 2)).stdout
    assert await tasuki.json("dead", "drop", "r", 2, "--yes") == [{"count": 1}]
    await tasuki("dead", "show", "r", 2, exits="dead_letter.not_found")
    await tasuki("dead", "redrive", "r", 1, 2, exits="dead_letter.not_found")
    assert [letter.id for letter in await dead_letters_of(client, "r")] == [3, 4, 5]
    await tasuki("dead", "drop", "r", 2**70, "--yes", exits="request.invalid")
    await tasuki("dead", "drop", "r", "--yes")
    assert (await status_of(client)).dead_letters == 0


async def test_sagas(embedded, tasuki):
    script = Script()
    client = await embedded.start(script.chain("ab"))
    await client.run("r", {}, id="done")
    await tasuki("saga", "cancel", "r", "done", exits=3)
    await tasuki("saga", "retry", "r", "done", exits="run.not_stuck")
    await tasuki("saga", "show", "r", "x", exits="run.not_found")
    await client.start_run("r", {"wait": ["b"]}, id="slow")
    await script.reached("b", 2)
    await tasuki("saga", "cancel", "r", "slow")
    script.open("b")
    await client.wait_run("r", "slow")
    [run] = await tasuki.json("saga", "show", "r", "slow")
    assert (run["status"], run["error"]["code"]) == ("compensated", "run.cancelled")
    assert "1 completed, 1 compensated" in (await tasuki("relay", "show", "r")).stdout


async def test_tasks(embedded, tasuki):
    client = await embedded.start(App(Errand()))
    id = (await tasuki("task", "start", "errand", '{"signal": "go"}', TASUKI_ID="stray")).stdout.strip()
    await tasks_reach(client, waiting=1)
    assert id != "stray" and "signal go" in (await tasuki("task", "show", id)).stdout
    await tasuki("task", "wait", id, "--timeout", 0.01, exits="wait.timeout")
    await tasuki("task", "retry", id, exits=3)
    await tasuki("task", "signal", id, "go", "not json", exits="request.invalid")
    await tasuki("task", "signal", id, "go", -5)
    assert (await tasuki("task", "wait", id)).stdout == "-5\n"
    await tasuki("task", "signal", id, "go", exits=3)
    await tasuki("task", "abort", id, exits=3)
    assert (await tasuki("task", "start", "errand", '{"result": "é"}', "--wait")).stdout == '"é"\n'
    [outcome] = await tasuki.json("task", "start", "errand", '{"fail": "no"}', "--id", "bad", "--wait", exits=3)
    assert (outcome["id"], outcome["status"]) == ("bad", "failed")
    assert "failed" in (await tasuki("task", "show", "bad")).stdout
    await tasuki("task", "start", "x", exits="task.unknown_kind")
    for verb in "show", "tree", "wait", "abort", "retry":
        await tasuki("task", verb, "x", exits="task.not_found")


async def test_schedules(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()), App(Errand()))
    await tasuki("schedule", "add", "a", "0 9 1 1 *", exits=2)
    await tasuki("schedule", "add", "a", "never", "--kind", "errand", exits="schedule.invalid")
    await tasuki("schedule", "add", "a", "0 9 1 1 *", "--kind", "errand", "--timezone", "Asia/Tokyo", TASUKI_RELAY="r")
    await tasuki("schedule", "add", "b", "* * * * * *", "--relay", "r", "--input", '{"k": "tick"}')
    ticks = (await tasuki("schedule", "next", "a", "--count", 2)).stdout.split()
    assert [tick[4:] for tick in ticks] == ["-01-01T09:00:00+09:00"] * 2
    assert [page[0]["name"] for page in await tasuki.pages("schedule", "list", "--limit", 1)] == ["a", "b"]
    await eventually(lambda: client.state("r", "node", "tick"))
    await tasuki("schedule", "remove", "b")
    await tasuki("schedule", "remove", "b", exits="schedule.not_found")
    assert "task errand" in (await tasuki("schedule", "list")).stdout


async def test_a_drained_host_finishes_what_it_runs_and_the_rest_moves(embedded, counter, tasuki):
    gate, started, client = asyncio.Event(), asyncio.Event(), await embedded.start()

    async def before(input, ctx):
        started.set()
        await gate.wait()

    await embedded.add_host(app_of(counter(before=before)), name="old", grace_seconds=60)
    await client.send("r", {"k": "a"})
    await started.wait()
    for _ in range(2):
        await embedded.add_host(app_of(counter()), name="new")
    with refused("request.invalid", "Give an id"):
        await client.admin.drain_host("new")
    await tasuki("hosts", "drain", "x", exits="host.not_found")
    await tasuki("hosts", "drain", "old")
    old, *new = [host for [host] in await tasuki.pages("hosts", "list", "--limit", 1)]
    assert (old["draining"], old["nodes"][0]["leased"]) == (True, 1)
    assert [host["nodes"][0]["slots"] for host in new] == [128, 128]
    await client.send("r", {"k": "a"})
    gate.set()
    assert await values_of(client, "r") == [1, 2]
    await tasuki("hosts", "drain", new[0]["id"], "--wait")
    assert new[0]["id"] not in (await tasuki("hosts", "list")).stdout
    assert await collect(client.dead_letters("r")) == []


def test_a_drained_host_process_exits_cleanly(cluster):
    cluster.start_controller()
    host = cluster.start_host(ROOT / "examples/flights.py", "--name", "one")
    assert cluster.run("hosts", "drain", "one", "--wait").returncode == 0
    assert host.wait() == 0
    with SyncClient(cluster.address) as client:
        assert client.admin.hosts() == []
    failed = cluster.run("why", "\x1b[2J")
    assert (failed.returncode, failed.stdout) == (1, "") and failed.stderr.startswith("error: target.not_found")
