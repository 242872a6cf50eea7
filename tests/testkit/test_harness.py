"""The harness as a client, and its life from start to close."""

import asyncio
import socket
import subprocess
import sys
import tomllib

import grpc
import pytest

from support.cluster import ROOT
from support.embedded import collect, refused
from support.kit_app import DAY, START, Approval, Counter, app
from tasuki import App, Client, Relay, SyncClient
from tasuki_controller.core.machine import Core
from tasuki_proto import runtime
from tasuki_testkit import Harness, SyncHarness


@pytest.mark.parametrize(("kit", "client"), [(Harness, Client), (SyncHarness, SyncClient)])
def test_it_has_every_public_method_of_the_client(kit, client):
    names = {name for name in dir(client) if not name.startswith("_")}
    assert {name for name in names if getattr(kit, name) is not getattr(client, name)} == {"close"}
    assert {name for name in dir(kit) if not name.startswith("_")} - names == {"advance_clock", "crash", "now"}


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, runtime.new_event_loop])
def test_it_runs_on_any_loop_with_no_sockets_and_leaves_no_tasks(new_loop, monkeypatch):
    async def test():
        monkeypatch.delattr(grpc.aio, "insecure_channel")
        monkeypatch.delattr(socket, "socket")
        async with Harness(app) as h:
            assert (await h.execute(Approval, 30)).result == "expired"
            await h.crash()
            with refused("wait.hopeless"):
                await h.execute(Approval, None)
        monkeypatch.undo()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    with asyncio.Runner(loop_factory=new_loop, debug=True) as runner:
        runner.run(test())


def test_the_blocking_form(sync_harness):
    h = sync_harness(app, start=START)
    assert h.call("counts", {"key": 1}) == [1]
    id = h.start(Approval, 30)
    h.advance_clock(DAY)
    h.crash()
    assert (h.wait(id).result, h.now) == ("expired", START + 30 * DAY)
    with refused("wait.hopeless", "the signal 'approve'"):
        h.execute(Approval, None)
    assert h.admin.status().hosts == 1


async def test_readers_errors_and_admin_are_as_over_the_network(h):
    await h.send_many("counts", [{"key": 1}] * 3)
    await h.drain("counts")
    assert [record.value async for record in h.read("counts", reader="r")] == [1, 2, 3]
    assert await collect(h.read("counts", reader="r")) == []
    assert await h.admin.compact_relay("counts") == 1
    with refused("relay.not_found"):
        await h.send("count", {})
    with refused("relay.not_found"):
        await h.drain("count")


async def test_setup_and_teardown_run_around_each_life_of_the_host():
    calls = []

    class Connected(Counter):
        async def setup(self):
            calls.append("setup")

        def teardown(self):
            calls.append("teardown")

    async with Harness(App(Relay.flow("counts", Connected()))) as h:
        await h.crash()
    assert calls == ["setup", "teardown"] * 2


@pytest.mark.parametrize("hook", ["setup", "teardown"])
async def test_a_hook_that_fails_is_raised(hook):
    broken = type("Broken", (Counter,), {hook: lambda self: 1 / 0})
    with refused(f"host.{hook}_failed", "ZeroDivisionError"):
        async with Harness(App(Relay.flow("counts", broken()))):
            pass


async def test_it_is_used_only_while_open():
    with refused("request.invalid", "App"):
        Harness(Approval())
    h = Harness(app)
    with refused("request.invalid", "async with"):
        await h.get("a")
    async with h:
        id = await h.start(Approval, None, conversation="c")
        waits = asyncio.gather(h.wait(id), h.wait_idle("c"), return_exceptions=True)
        await h.advance_clock(0)
    assert [error.code for error in await waits] == ["client.closed"] * 2
    with refused("client.closed"):
        await h.advance_clock(1)


async def test_a_failure_of_the_core_reaches_the_test(h, monkeypatch):
    monkeypatch.setattr(Core, "turn", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await h.send("counts", {"key": 1})
    monkeypatch.undo()
    await h.crash()


def test_the_plugin_imports_nothing_heavy():
    [plugin] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]["pytest11"].values()
    code = f"import sys, {plugin}; assert not {{'tasuki', 'grpc'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
