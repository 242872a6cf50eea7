"""Waiting for the controller to finish what it has accepted, whether or not a client still waits for that."""

import asyncio

from chaos.workloads import alarms

LIVE = "pending", "running", "waiting", "blocked", "completing"


async def settle(client):
    """Returns when there are no inputs, runs, tasks or wall timers left."""
    relays = [relay.name async for relay in client.admin.relays()]
    await asyncio.gather(*map(client.drain, relays))
    while await _has_tasks(client) or await alarms.has_timers(client):
        await asyncio.sleep(0.2)
    # Tasks send to relays.
    await asyncio.gather(*map(client.drain, relays))


async def _has_tasks(client):
    return any(kind.tasks[status] for kind in (await client.admin.kinds()).values() for status in LIVE)


async def unblock(client, retried):
    """Five lost hosts in a row block a task, by design. An operator would retry it."""
    while True:
        async for task in client.admin.tasks(status="blocked"):
            if task.error.code == "host.died":
                retried.append(task.id)
                await client.admin.retry_task(task.id)
        await asyncio.sleep(1)


async def explain(client):
    """What the controller says is not moving."""
    status = await client.admin.status()
    targets = [relay.name for relay in status.relays] + list(status.kinds)
    return [f"why: {each.subject}: {each.message}" for target in targets for each in await client.admin.why(target)]
