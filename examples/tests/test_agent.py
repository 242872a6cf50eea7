"""A conversation's entries and state are the record of what its tasks did."""

import agent
from agent import Agent, app, follow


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
