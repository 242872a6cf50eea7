"""Finished tasks are kept for a time, and while anything live needs them."""

from support.embedded import eventually, refused
from support.scripted_tasks import At, echo, entries_of, gate, has_status, noting, parked, report, scripted
from tasuki import App, Next
from tasuki_controller.core.tuning import Tuning

BRIEFLY = {"retention_seconds": 1}


async def expired(client, *ids):
    async def probe():
        return not any([await client.get(id) for id in ids])

    await eventually(probe)


async def test_an_expired_task_frees_its_id_and_takes_only_its_own_conversation_with_it(embedded):
    job = scripted(lambda task: noting("ran", Next.complete(task.input))(task), **BRIEFLY)
    client = await embedded.start(App(job, echo()), tuning=Tuning(sweep_ms=10))
    await client.execute("job", 1, id="own")
    await client.execute("job", 1, id="named", conversation="c")
    await client.execute("echo", id="lasting")
    await expired(client, "own", "named")
    with refused("task.not_found"):
        await client.wait("own")
    assert (await entries_of(client, "task:own"), await entries_of(client, "c")) == ([], [("ran", "named")])
    assert (await client.execute("job", 2, id="own")).result == 2
    assert await client.get("lasting")


async def test_an_outcome_is_kept_for_an_owner_that_has_not_had_it_and_for_any_waiter(embedded):
    owner = scripted(
        lambda task: lambda tx: tx.spawn("echo", 1, id="child") and Next.receive(At(1), "go"),
        lambda task: Next.wait(At(2), ["child"]),
        report,
    )
    waiter = scripted(
        lambda task: lambda tx: Next.wait(At(1), [tx.spawn("echo", 2, id="peer", owned=False), "slow"]),
        report,
        name="waiter",
    )
    client = await embedded.start(App(owner, waiter, gate(), echo(**BRIEFLY)), tuning=Tuning(sweep_ms=10))
    await client.start("gate", id="slow", conversation="c")
    await parked(client, await client.start("job", id="owner"), await client.start("waiter", id="w", conversation="c"))
    for id in "child", "peer":
        await has_status(client, id, "completed")
    await expired(client, (await client.execute("echo")).id)
    for id in "owner", "slow":
        await client.signal(id, "go")
    assert (await client.wait("owner")).result == [["child", "completed", 1]]
    assert (await client.wait("w")).result == [["peer", "completed", 2], ["slow", "completed", None]]
    await expired(client, "child", "peer")
