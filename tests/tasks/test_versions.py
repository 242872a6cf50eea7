"""Old and new code side by side, and tasks that no host can run."""

import asyncio
from dataclasses import dataclass

import pytest

from support.scripted_tasks import At, Latch, count_is, ending, gate, has_status, parked, report, scripted
from tasuki import App, Next, RunningTask, Task, phase


@dataclass
class Ready:
    label: str


def second(migrate=None, latch=None, version=2):
    """A later version of `gate`, whose input is a list and whose checkpoint is another class."""

    class Gate(Task[list[int], Ready], name="gate", version=version):
        def initial(self, input):
            return Ready("new")

        @phase
        async def ready(self, task: RunningTask[list[int], Ready]):
            if latch:
                await latch.hold(task)
            return Next.complete([task.version, task.input, task.checkpoint.label, task.signal and task.signal.payload])

    task = Gate()
    if migrate:
        task.migrate = migrate
    return App(task)


def upgrade(input, checkpoint, from_version):
    return [input], checkpoint and Ready(f"{checkpoint['_tag']} of {from_version}")


async def old_task(embedded):
    """The task "x" is at version 1, has been woken, and has no host."""
    client = await embedded.start(App(gate()))
    await parked(client, await client.start("gate", 7, id="x"))
    await embedded.stop_hosts()
    await client.signal("x", "go", "payload")
    return client


async def test_migrate_runs_once_at_reservation_and_is_stored(embedded):
    client, latch, calls = await old_task(embedded), Latch(), []
    app = second(lambda *stored: calls.append(stored) or upgrade(*stored), latch)
    host = await embedded.add_host(app)
    await latch.reached()
    state = await client.get("x")
    assert (state.version, state.input, state.checkpoint) == (2, [7], {"_tag": "Ready", "label": "At of 1"})
    await embedded.kill_host(host)
    latch.open()
    await embedded.restart(app)
    assert (await client.execute("gate", 7, id="x")).result == [2, [7], "At of 1", "payload"]
    assert calls == [(7, {"_tag": "At", "step": 1, "data": None}, 1)]


async def test_a_task_that_has_not_begun_is_migrated_with_no_checkpoint(embedded):
    client = await embedded.start(App(gate()))
    await embedded.stop_hosts()
    id = await client.start("gate", 7)
    await embedded.add_host(second(upgrade))
    assert (await client.wait(id)).result == [2, [7], "new", None]


@pytest.mark.parametrize(
    ("unfit", "code", "words"),
    [
        (second(), "schema.migration_refused", "Give it migrate"),
        (second(lambda *stored: 1 / 0), "schema.migration_refused", "ZeroDivisionError"),
        (second(lambda *stored: None), "schema.migration_refused", "not (input, checkpoint)"),
        (second(lambda input, checkpoint, _: ([input], checkpoint)), "state.unreadable", "'At'"),
        (second(lambda input, *_: (input, Ready(""))), "state.unreadable", "array"),
        (second(version=1), "state.unreadable", "raise its version"),
    ],
)
async def test_a_task_that_cannot_be_migrated_is_unchanged_and_blocked_until_a_fit_host(embedded, unfit, code, words):
    client = await old_task(embedded)
    before = await client.get("x")
    await embedded.add_host(unfit)
    state = await has_status(client, "x", "blocked")
    assert state.blocked.code == code and words in state.blocked.message
    assert (state.version, state.input, state.checkpoint) == (1, 7, before.checkpoint)
    await embedded.add_host(second(upgrade))
    assert (await client.wait("x")).result == [2, [7], "At of 1", "payload"]
    assert (await client.get("x")).blocked is None


async def test_a_task_that_is_newer_than_every_host_is_blocked_also_through_a_restart(embedded):
    client, new = await embedded.start(App(gate())), second()
    id = await client.start(type(new.tasks[0][0]), [1])
    assert (await has_status(client, id, "blocked")).blocked.code == "schema.too_new"
    await embedded.restart(App(gate()))
    assert (await client.get(id)).status == "blocked"
    await embedded.add_host(new)
    assert (await client.wait(id)).result == [2, [1], "new", None]


async def test_a_blocked_task_stays_so_under_a_plain_abort_and_is_orphaned_by_force(embedded):
    client = await old_task(embedded)
    await embedded.add_host(second())
    await has_status(client, "x", "blocked")
    await client.abort("x")
    assert (await has_status(client, "x", "blocked")).abort_requested
    await client.abort("x", force=True)
    assert ending(await client.wait("x")) == ("orphaned", "task.orphaned")


async def test_the_owner_of_a_blocked_task_resumes_when_that_is_orphaned(embedded):
    newer = type(second().tasks[0][0])
    owner = scripted(lambda task: lambda tx: Next.wait(At(1), [tx.spawn(newer, [], id="child")]), report)
    client = await embedded.start(App(owner, gate()))
    id = await client.start("job")
    await has_status(client, "child", "blocked")
    await client.abort("child", force=True)
    assert (await client.wait(id, timeout=10)).result == [["child", "orphaned", None]]


async def test_an_abort_handler_gets_the_migrated_task(embedded):
    client = await old_task(embedded)
    await client.abort("x")
    job = scripted(name="gate", version=2, on_abort=lambda task: Next.aborted(task.checkpoint.data))
    job.migrate = lambda input, checkpoint, from_version: (input, At(0, "migrated"))
    await embedded.add_host(App(job))
    assert (await client.wait("x")).error.data == "migrated"


async def test_a_rolling_upgrade_finishes_all_but_the_task_that_cannot_be_migrated(embedded):
    def migrate(input, *rest):
        assert input != 99, "unlucky"
        return upgrade(input, *rest)

    client = await embedded.start()
    old = await embedded.add_host(App(gate()))
    ids = await asyncio.gather(*(client.start("gate", n) for n in range(100)))
    await count_is(client, "gate", "waiting", 100)
    await embedded.add_host(second(migrate))
    assert sorted((await client.admin.kinds())["gate"].host_versions) == [1, 2]
    assert (await client.execute("gate", [1])).result[0] == 2
    await asyncio.gather(*(client.signal(id, "go") for id in ids[:50]))
    await embedded.stop_host(old)
    await asyncio.gather(*(client.signal(id, "go") for id in ids[50:]))
    assert {outcome.status for outcome in await asyncio.gather(*map(client.wait, ids[:99]))} == {"completed"}
    assert "unlucky" in (await has_status(client, ids[99], "blocked")).blocked.message
