"""Clients and hosts find the shards' owners, and follow them."""

import asyncio
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import typescript
from support.cluster import clean_environment
from support.embedded import eventually, refused, values_of
from support.fleet import Fleet
from support.postgres import needs_postgres
from support.web import Begin, Counter, Echo, Same
from tasuki import App, Client, Ctx, Next, Relay, RunningTask, SyncClient, Task, Tasklet, phase
from tasuki_controller import server
from tasuki_controller.cluster.membership import Cluster
from tasuki_proto import transport

pytestmark = needs_postgres

SHARDS = 3


@dataclass
class Heard:
    payloads: list[int]


class Gather(Task[int, Heard, list[int]], name="gather"):
    """Its result is the payloads of its first signals, in the order that they came."""

    def initial(self, input: int) -> Heard:
        return Heard([])

    @phase
    async def hear(self, task: RunningTask[int, Heard]) -> Next:
        heard = task.checkpoint.payloads + ([task.signal.payload] if task.signal else [])
        return Next.complete(heard) if len(heard) == task.input else Next.receive(Heard(heard), "go")


@pytest.fixture
async def fleet(tmp_path, url):
    system = Fleet(tmp_path, url, SHARDS)
    yield system
    await system.close()


def relays_of(fleet):
    return [fleet.name_on(shard) for shard in range(SHARDS)]


async def move_every_shard(fleet, first, has_moved_on):
    """To a controller that no peer was given, and on again when that one falls silent."""
    await has_moved_on()
    second, proxy = await fleet.join_behind_proxy()
    # By now they have followed a shard to the newcomer, so they know of it.
    await has_moved_on()
    await fleet.leave(first)
    await has_moved_on()
    await fleet.join()
    await has_moved_on()
    proxy.partitioned = True
    proxy.swallow()
    await fleet.leave(second)
    await has_moved_on()


async def test_inputs_stay_in_order_while_every_shard_moves(fleet, monkeypatch):
    # So only the map can tell them that an owner is frozen.
    monkeypatch.setattr(transport, "DEFAULT_LEASE_SECONDS", 600)
    first, relays = await fleet.join(), relays_of(fleet)
    fleet.address = f"{fleet.unused_address()}, {fleet.silent_address()},{first.address}"
    await fleet.add_host(App(*(Relay.flow(name, Counter()) for name in relays), Same()))
    client = await fleet.stack.enter_async_context(Client(fleet.address))
    rounds, is_over = dict.fromkeys(relays, 0), False

    async def keep_sending(relay):
        # The first round is made before the map is known. Each input adds its own number.
        while not is_over:
            a, b, c = ({"k": "k", "n": 3 * rounds[relay] + n} for n in range(3))
            sends = client.send(relay, a), client.send_many(relay, [b]), client.call(relay, c, timeout=None)
            await asyncio.gather(*sends)
            assert (await client.execute(Same, relay, conversation=relay)).result == relay
            rounds[relay] += 1
            await asyncio.sleep(0.05)

    async def has_moved_on():
        before = dict(rounds)

        async def probe():
            assert not sending.done(), sending.result()
            return all(rounds[relay] > before[relay] + 1 for relay in relays)

        await eventually(probe)

    sending = asyncio.gather(*map(keep_sending, relays))
    await move_every_shard(fleet, first, has_moved_on)
    is_over = True
    await sending
    for relay in relays:
        assert await values_of(client, relay) == [n * (n + 1) // 2 for n in range(3 * rounds[relay])]


@typescript.needs_node
async def test_so_do_those_of_typescript(fleet):
    first, pipe = await fleet.join(), asyncio.subprocess.PIPE
    address = f"{fleet.unused_address()}, {fleet.silent_address()},{first.address}"
    environment = clean_environment(TASUKI_CONTROLLER=address, **typescript.ENVIRONMENT)
    command = *typescript.NODE, os.fspath(Path(__file__).with_name("following.ts")), *relays_of(fleet)
    script = await asyncio.create_subprocess_exec(*command, env=environment, stdin=pipe, stdout=pipe)

    async def has_moved_on():
        script.stdin.write(b"\n")
        assert await script.stdout.readline() == b"moved on\n"

    try:
        await move_every_shard(fleet, first, has_moved_on)
        assert await script.communicate(b"end\n") == (b"in order\n", None) and script.returncode == 0
    finally:
        if script.returncode is None:
            script.kill()
            await script.wait()


async def test_a_task_that_is_not_on_the_shard_of_its_id_is_found(fleet):
    fleet.address = (await fleet.join()).address
    await fleet.add_host(App(Gather()))
    id, conversation = fleet.name_on(0), fleet.name_on(2)

    def start():
        with SyncClient(fleet.address) as starter:
            starter.start(Gather, 21, id, conversation)
            assert starter.signal(id, "go", 0) and starter.append(conversation, "note") == 0

    await asyncio.to_thread(start)
    async with Client(fleet.address) as client:
        with refused("wait.timeout"):
            await client.wait(fleet.name_on(0), timeout=0.01)
    async with Client(fleet.address) as client:
        outcome, *delivered = await asyncio.gather(client.wait(id), *(client.signal(id, "go", n) for n in range(1, 21)))
        assert outcome.result == list(range(21)) and all(delivered)
        found = await asyncio.gather(*map(client.get, (id, "nobody", id, "nobody")))
        assert [task and task.outcome for task in found] == [outcome, None] * 2
        for work in client.wait("nobody"), client.signal("nobody", "go"):
            with refused("task.not_found", "nobody"):
                await work


async def test_a_task_that_a_cell_has_just_started_on_another_shard_is_found(fleet):
    class Starter(Tasklet, name="starter"):
        def run(self, input: str, state: None, ctx: Ctx) -> None:
            ctx.emit(ctx.start_task(Gather, 2, id=input))

    fleet.address = (await fleet.join()).address
    await fleet.add_host(App(Relay.flow("starter", Starter()), Gather()))
    async with Client(fleet.address) as client:
        for number in range(12):
            [id] = await client.call("starter", f"task-{number}")
            outcome, *_ = await asyncio.gather(client.wait(id), *(client.signal(id, "go", n) for n in (1, 2)))
            assert outcome.result == [1, 2]


async def test_a_registration_that_one_shard_refuses_changes_none(fleet):
    class Rekeyed(Tasklet, name="counter", key_by="other"):
        async def run(self, input: dict, state: None, ctx: Ctx) -> None: ...

    fleet.address, relay = (await fleet.join()).address, fleet.name_on(SHARDS - 1)
    host = await fleet.add_host(App(Relay.flow(relay, Counter())))
    async with Client(fleet.address) as client:
        assert await client.call(relay, {"k": "a"}) == [1]
    await fleet.stop_host(host)
    with refused("topology.key_rule_changed"):
        await fleet.add_host(App(Relay.flow(relay, Rekeyed()), Same()))
    assert [list(world.kinds) for world in fleet.worlds().values()] == [[]] * SHARDS


async def test_a_host_shares_its_slots_and_drains_every_shard(fleet):
    running, release = [], asyncio.Event()

    class Slow(Task[str, Begin, str], name="slow"):
        def initial(self, input: str) -> Begin:
            return Begin()

        @phase
        async def work(self, task: RunningTask[str, Begin]) -> Next:
            running.append(task.input)
            await release.wait()
            return Next.complete(task.input)

    fleet.address = (await fleet.join()).address
    host = await fleet.add_host(App(Slow()), name="one", max_tasks=SHARDS, grace_seconds=60)
    client = await fleet.stack.enter_async_context(Client(fleet.address))
    for id in relays_of(fleet) + [fleet.name_on(shard, "later") for shard in range(SHARDS)]:
        await client.start(Slow, id, id)
    await eventually(lambda: asyncio.sleep(0, len(running) >= SHARDS))
    await client.admin.drain_host("one")
    await eventually(
        lambda: asyncio.sleep(0, all(h.draining for w in fleet.worlds().values() for h in w.hosts.values()))
    )
    release.set()
    await fleet.stop_host(host)
    assert sorted(running) == sorted(relays_of(fleet)) == sorted([(await client.wait(id)).result for id in running])


async def test_the_end_of_one_stream_cancels_only_its_own_work(fleet):
    attempts, release = [], asyncio.Event()

    class Waiting(Tasklet, name="waiting"):
        async def run(self, input: int, state: None, ctx: Ctx) -> None:
            attempts.append(input)
            await release.wait()
            ctx.emit(input)

    first, relays = await fleet.join(), relays_of(fleet)
    fleet.address = first.address
    await fleet.add_host(App(*(Relay.flow(name, Waiting()) for name in relays)))
    client = await fleet.stack.enter_async_context(Client(fleet.address))
    calls = asyncio.gather(*(client.call(name, shard) for shard, name in enumerate(relays)))
    await eventually(lambda: asyncio.sleep(0, len(attempts) == SHARDS))
    [moved] = (await fleet.join()).shards.owned
    await eventually(lambda: asyncio.sleep(0, len(attempts) > SHARDS))
    release.set()
    assert await calls == [[shard] for shard in range(SHARDS)] and attempts[SHARDS:] == [moved]


async def test_a_shard_with_no_owner_holds_up_only_its_own(fleet, monkeypatch):
    def without_one(cluster, describe=Cluster.describe):
        described = describe(cluster)
        described.shards[0].owner = ""
        return described

    fleet.address, (orphan, served, _) = (await fleet.join()).address, relays_of(fleet)
    client = await fleet.stack.enter_async_context(Client(fleet.address))
    with monkeypatch.context() as patch:
        patch.setattr(Cluster, "describe", without_one)
        await fleet.add_host(App(Relay.flow(orphan, Echo()), Relay.flow(served, Echo())))
        waiting = asyncio.create_task(client.call(served, 1))
        async with Client(fleet.address, connect_seconds=60, reconnect_seconds=0.3) as hasty:
            await hasty.drain(served)
            with refused("controller.unavailable", "shard 0, which has no owner"):
                await hasty.send(orphan, 1)
        assert await waiting == [1] and not fleet.worlds()[0].hosts
    await eventually(lambda: asyncio.sleep(0, fleet.worlds()[0].hosts))
    assert await client.call(orphan, 2) == [2]


async def test_a_lone_controller_may_be_replaced_by_a_cluster(fleet, tmp_path):
    fleet.address, relay = fleet.unused_address(), fleet.name_on(SHARDS - 1)
    client = await fleet.stack.enter_async_context(Client(fleet.address))
    async with server.serve(tmp_path / "alone", fleet.address):
        await fleet.add_host(App(Relay.flow(relay, Echo()), Gather()))
        assert await client.call(relay, 1) == [1]
        waiting = asyncio.create_task(client.wait(await client.start(Gather, 1)))
        assert await client.call(relay, 2) == [2]
    await fleet.join(fleet.address)
    with refused("session.expired", "another number of shards"):
        await waiting
    await eventually(lambda: asyncio.sleep(0, all(world.hosts for world in fleet.worlds().values())))
    assert await client.call(relay, 3) == [3]
