"""Children, tasks that a conversation owns, and `completing`."""

import asyncio

import pytest

from support.scripted_tasks import At, ending, entries_of, gate, has_status, noting, parked, scripted
from tasuki import App, Next


def parent(ending, **options):
    """Spawns the gate "child", and ends in this way once it is signalled."""
    return scripted(
        lambda task: lambda tx: tx.spawn("gate", id="child") and Next.receive(At(1), "go"), ending, **options
    )


async def test_a_child_is_in_its_owners_conversation_and_a_completed_owner_lets_it_finish(embedded):
    client = await embedded.start(App(parent(lambda task: Next.complete(1), on_abort=noting("no", None)), gate()))
    await client.signal(await client.start("job", id="parent"), "go")
    waiting = asyncio.create_task(client.wait("parent"))
    state = await has_status(client, "parent", "completing")
    assert (state.outcome.result, state.live_children, state.ended_at_ms) == (1, 1, None)
    [child] = await parked(client, "child")
    assert (child.owner, child.conversation_id, child.abort_requested) == ("parent", "task:parent", False)
    assert not await client.signal("parent", "go") and not waiting.done()
    await client.signal("child", "go", "fail")
    assert (await waiting).result == 1


async def test_aborting_a_completing_task_reaches_its_children_and_leaves_its_outcome(embedded):
    client = await embedded.start(App(parent(lambda task: Next.complete(1), on_abort=noting("no", None)), gate()))
    await client.signal(await client.start("job", id="parent", conversation="c"), "go")
    await has_status(client, "parent", "completing")
    await client.abort("parent")
    assert (await client.wait("parent")).result == 1
    assert await entries_of(client, "c") == [("aborted", "child")]


@pytest.mark.parametrize(
    ("handler", "status"),
    [
        (lambda task: Next.fail("no"), "failed"),
        (lambda task: Next.aborted(), "aborted"),
        (lambda task: 1 / 0, "faulted"),
    ],
)
async def test_any_other_outcome_aborts_the_children_and_is_terminal_after_them(embedded, handler, status):
    client = await embedded.start(App(parent(handler, on_abort=noting("no", None)), gate()))
    await client.signal(await client.start("job", id="parent", conversation="c"), "go")
    assert (await client.wait("parent")).status == status
    assert (await client.get("child")).status == "aborted"
    assert await entries_of(client, "c") == [("aborted", "child")]


async def test_an_owner_that_is_finishing_or_marked_in_the_same_commit_gains_no_child(embedded):
    commits = [
        lambda task, tx: tx.spawn("gate", id="child") and Next.complete(),
        lambda task, tx: tx.spawn("gate", id="child") and Next.fail("no"),
        lambda task, tx: tx.spawn("gate", id="child") and tx.abort(task.id),
        lambda task, tx: tx.abort(task.owner) or (tx.spawn("gate", id="child") and None),
        lambda task, tx: tx.spawn("gate", id="child", background=True),
    ]
    job = scripted(lambda task: lambda tx: commits[task.input](task, tx))
    above = scripted(
        lambda task: lambda tx: Next.wait(At(1), [tx.spawn("job", task.input)]),
        lambda task: Next.complete(task.results[0].error.message),
        name="above",
    )
    client = await embedded.start(App(job, above, gate()))
    for index in range(len(commits)):
        assert "owned=False" in (await client.execute("above", index)).unwrap()
    assert ending(await client.execute("job", 0)) == ("faulted", "task.bad_spawn")
    assert await client.get("child") is None


async def test_idle_waits_and_aborts_of_a_conversation_pass_over_background_tasks(embedded):
    def detach(tx):
        tx.spawn("gate", id="front", owned=False)
        tx.spawn("gate", id="back", owned=False, background=True)
        return Next.fail("which reaches neither")

    client = await embedded.start(App(scripted(lambda task: detach), gate()))
    assert (await client.execute("job", conversation="c")).status == "failed"
    await client.start("gate", id="elsewhere", conversation="d")
    front, back, _ = await parked(client, "front", "back", "elsewhere")
    assert (front.owner, front.conversation_id, front.background, back.background) == (None, "c", False, True)

    idle, all_idle = (asyncio.create_task(client.wait_idle("c", background=flag)) for flag in (False, True))
    await client.abort_conversation("c")
    await idle
    assert await entries_of(client, "c") == [("aborted", "front")] and not all_idle.done()
    await client.abort_conversation("c", background=True)
    await all_idle
    assert await entries_of(client, "c") == [("aborted", "front"), ("aborted", "back")]
    assert not (await client.get("elsewhere")).abort_requested
    await client.wait_idle("never used")
