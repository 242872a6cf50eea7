import asyncio

import pytest

from tasuki_controller import rounds


@pytest.fixture
async def shared(monkeypatch):
    """In the middle of a round, in which two shards took turns, and whose one sync is in flight."""
    monkeypatch.setattr(rounds, "LONGEST_WAIT_SECONDS", 1000)
    monkeypatch.setattr(rounds, "_LENGTHS", 10**12)
    shared = rounds.Rounds()
    shared.shards = 2
    shared.turn_soon(shared.sync_started)
    shared.turn_soon(lambda: None)
    await asyncio.sleep(0.002)
    return shared


async def is_taken(turn):
    await asyncio.sleep(0.01)
    return turn.is_set()


async def test_turns_wait_for_the_last_rounds_syncs_and_then_for_its_peers(shared):
    shared.turn_soon((turn := asyncio.Event()).set)
    for step in lambda: shared.sync_ended("ab"), lambda: shared.heard("a"), lambda: shared.heard("b"):
        assert not await is_taken(turn)
        step()
    assert await is_taken(turn)


async def test_a_peer_that_says_nothing_holds_a_round_up_only_so_long(shared, monkeypatch):
    monkeypatch.setattr(rounds, "LONGEST_WAIT_SECONDS", 0.001)
    shared.turn_soon((turn := asyncio.Event()).set)
    shared.sync_ended("a")
    assert await asyncio.wait_for(turn.wait(), 30)


async def test_after_a_round_of_one_shard_no_peer_is_waited_for(shared):
    shared.turn_soon(shared.sync_started)
    shared.sync_ended("")
    await asyncio.sleep(0.002)
    shared.turn_soon((turn := asyncio.Event()).set)
    assert not await is_taken(turn)
    shared.sync_ended("a")
    assert await is_taken(turn)


async def test_a_controller_with_one_shard_never_waits(shared):
    shared.shards = 1
    shared.turn_soon((turn := asyncio.Event()).set)
    assert await is_taken(turn)
