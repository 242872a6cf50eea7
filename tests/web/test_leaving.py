"""Callers that time out or disconnect leave nothing behind, and those that stay are told when the controller stops."""

import asyncio

import pytest

from support.web import failure
from tasuki_controller.core import keys, records

WAITS = [
    ("POST", "/v1/relays/echo/call?"),
    ("POST", "/v1/relays/saga/call?"),
    ("POST", "/v1/relays/saga/run?"),
    ("POST", "/v1/kinds/same/execute?"),
    ("GET", "/v1/relays/saga/runs/k?wait=true&"),
    ("GET", "/v1/tasks/k?wait=true&"),
]


@pytest.fixture
async def api(api):
    """With work under the id "k" that no host is there to do."""
    await api.embedded.stop_hosts()
    for method, path in WAITS[:4]:
        await api.ask(method, f"{path}timeout=0.01", key="k", data="1")
    await api.post("/v1/kinds/same/start", 1, key="k")
    await api.until(lambda: waiting(api) == 0 and len(api.embedded.controller.shell._peers) == 1)
    return api


def waiting(api):
    world = api.world
    joined = [callers for relay in world.relays.values() for callers in relay.joiners.values()]
    followers = [output.followers for relay in world.relays.values() for output in relay.outputs.values()]
    assert all(joined)
    return sum(map(len, [*world.waits.values(), *joined, *followers]))


async def nothing_is_left(api):
    await api.until(lambda: waiting(api) == 0 and len(api.embedded.controller.shell._peers) == 1)
    [session] = api.world.sessions.values()
    [receive] = api.embedded.controller.shell._peers.values()
    await api.until(lambda: not (session.waits or api.world.on_close or receive.__self__._tickets))


async def test_timeouts(api):
    for method, path in WAITS:
        answers = await asyncio.gather(*(api.ask(method, f"{path}timeout=0.02", key="k", data="1") for _ in range(5)))
        assert set(map(failure, answers)) == {(504, "call.timeout" if "call" in path else "wait.timeout")}
    await nothing_is_left(api)


async def test_disconnections(api):
    waits = [*WAITS, ("GET", "/v1/relays/echo/outputs/out")] * 3

    async def wait(method, path):
        async with api.open(method, path, key="k", data="1") as response:
            await response.read()

    callers = [asyncio.create_task(wait(*each)) for each in waits]
    await api.until(lambda: waiting(api) == len(waits))
    for caller in callers:
        caller.cancel()
    await nothing_is_left(api)


async def test_a_caller_who_leaves_does_not_take_another_along(api):
    leaver, stayer = (asyncio.create_task(api.post("/v1/relays/saga/run", 1, key="k")) for _ in range(2))
    await api.until(lambda: waiting(api) == 2)
    leaver.cancel()
    await api.until(lambda: waiting(api) == 1)
    await api.post("/v1/relays/saga/runs/k/cancel")
    assert (await stayer)[1]["status"] == "compensated"


async def test_the_last_answer_does_not_stay_on_disk(api):
    assert await api.post("/v1/tasks/k/signals/go") == (200, {"delivered": True})
    await api.until(lambda: not list(api.world.store.scan(records.Reply, keys.REPLY)))


async def test_stopping(api):
    callers = asyncio.gather(*(api.ask(method, path, key="k", data="1") for method, path in WAITS))
    await api.until(lambda: waiting(api) == len(WAITS))
    api.embedded.controller.shell.stop()
    answers = [*await callers, await api.get("/healthz"), await api.get("/readyz")]
    assert set(map(failure, answers)) == {(503, "controller.unavailable")}
    await api.embedded.restart()
