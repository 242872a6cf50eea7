"""A conversation's entries and state are the record of what its tasks did."""

import asyncio

import agent
from agent import Agent, app, follow
from tasuki import NonRetryable


async def test_a_client_follows_both_rounds(harness, capsys):
    await follow(await harness(app), "tides")
    kinds = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert kinds == ["thought", "answer", "answer", "answer"] * 2 + ["done"]


async def test_questions_that_run_side_by_side_count_every_word(harness):
    h = await harness(app)
    outcome = await h.execute(Agent, "tides", conversation="chat")
    assert outcome.result == "notes on the risks of the risks of tides"
    answers = [entry.data async for entry in h.entries("chat") if entry.kind == "answer"]
    assert await h.conversation_state("chat", "words") == len(" ".join(answers).split())


async def test_a_model_that_stays_down_fails_the_agent(harness, monkeypatch):
    async def down(prompt):
        raise ConnectionError("overloaded")

    monkeypatch.setattr(agent, "model", down)
    h = await harness(app)
    assert (await h.execute(Agent, "tides", conversation="chat")).status == "failed"
    assert [entry.data async for entry in h.entries("chat")] == ["round 1: tides", "the model failed"]


async def test_the_agent_fails_with_the_cause_and_not_with_an_aborted_sibling(harness, monkeypatch):
    async def refusing(prompt):
        if prompt.startswith("risks"):
            raise NonRetryable("it will not say", code="model.refused")
        await asyncio.Future()

    monkeypatch.setattr(agent, "model", refusing)
    h = await harness(app, patience_seconds=0.05)
    assert (await h.execute(Agent, "tides")).error.code == "model.refused"


async def test_a_follower_is_told_of_an_abort(harness, monkeypatch, capsys):
    asked = asyncio.Event()

    async def silent(prompt):
        asked.set()
        await asyncio.Future()

    monkeypatch.setattr(agent, "model", silent)
    h = await harness(app)
    following = asyncio.create_task(follow(h, "tides"))
    await asked.wait()
    [task] = [task async for task in h.admin.tasks(kind="agent")]
    await h.abort(task.id)
    await following
    assert capsys.readouterr().out.endswith("done: aborted\n")
