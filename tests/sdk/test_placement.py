"""A client's search for a task, with the shards' answers given by hand."""

import asyncio

from tasuki import TasukiError
from tasuki.client import placement
from tasuki.client.routes import signal_route, start_route
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import client_pb2 as pb

NOT_FOUND = TasukiError("task.not_found", "there is no such task.")
HOME = shard_of("t", 4)
AWAY = (HOME + 1) % 4


class Rig:
    def __init__(self, found=AWAY):
        self.sent = []
        self.placement = placement.Placement(4, self._send, lambda id: asyncio.sleep(0, found), asyncio.create_task)

    def _send(self, shard, route, body, id, waiter, traceparent):
        self.sent.append((shard, body, waiter))

    def signal(self, body, id="t"):
        self.placement.submit(signal_route("go", None), body, id, waiter := asyncio.Future(), "")
        return waiter

    async def take(self):
        for _ in range(5):
            await asyncio.sleep(0)
        sent, self.sent = self.sent, []
        return [each[:2] for each in sent], [each[2] for each in sent]


async def test_a_signal_does_not_overtake_those_that_are_being_refused():
    rig = Rig()
    gone, _ = rig.signal(b"1"), rig.signal(b"2")
    gone.cancel()
    _, [first] = await rig.take()
    rig.signal(b"3")
    assert await rig.take() == ([], [])
    first.set_exception(NOT_FOUND)
    rig.signal(b"4")
    sent, tickets = await rig.take()
    assert sent == [(AWAY, body) for body in (b"1", b"2", b"3", b"4")]
    for ticket in tickets:
        ticket.set_result([b"true"])
    rig.signal(b"5")
    assert (await rig.take())[0] == [(AWAY, b"5")]


async def test_signals_that_came_just_before_their_task_reach_it_in_order():
    rig = Rig(found=HOME)
    rig.signal(b"1"), rig.signal(b"2")
    _, [first] = await rig.take()
    first.set_exception(NOT_FOUND)
    assert (await rig.take())[0] == [(HOME, b"1"), (HOME, b"2")]


async def test_only_the_latest_tasks_are_remembered(monkeypatch):
    monkeypatch.setattr(placement, "REMEMBERED_TASKS", 2)
    rig, ids = Rig(), [id for id in map(str, range(20)) if shard_of(id, 4) != HOME][:3]
    for id in ids:
        rig.placement.submit(start_route(pb.VERB_START_TASK, "k", 1, "t", False, None), b"", id, asyncio.Future(), "")
    for id in ids:
        rig.signal(b"", id)
    assert [shard for shard, _ in (await rig.take())[0]] == [HOME] * 3 + [shard_of(ids[0], 4), HOME, HOME]
