"""Crashes, fencing and drains."""

import signal
from contextlib import suppress

import pytest

from conformance.scripts import MIB, REPORT, TELL, add, at, do, emit, job, pick, then
from support.cluster import wait_until
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import task_pb2


class Midway:
    """A Cell and a task that are each stopped at the gate, with work behind them and more ahead."""

    def __init__(self, client, script, outside):
        self._client, self._script, self._outside = client, script, outside
        script.send(
            do(add("a"), emit("a")),
            do(add("b"), outside.note, outside.gate, add("c"), emit("b")),
            do(add("d"), emit("d")),
        )
        script.values(1)
        second = at(outside.note, outside.gate, then("goto", at(REPORT), effects=[["append", "second", None]]))
        first = then("goto", second, effects=[["append", "first", None]])
        self._id = client.start("job", job(first), conversation=script.name)
        outside.notes(2)

    def check_all_is_done_once(self, *, attempts):
        """`attempts` is how many times each must have come to the gate."""
        script, notes = self._script, self._outside.notes
        assert self._client.wait(self._id).status == "completed"
        assert [entry.kind for entry in self._client.entries(script.name)] == ["first", "second"]
        assert (script.settle(), script.state()) == (["a", "b", "d"], {"items": ["a", "b", "c", "d"]})
        assert (len(notes()), len({pick(note, "idempotency_key", "attempt") for note in notes()})) == (2 * attempts, 2)


@pytest.fixture
def midway(client, relay, outside):
    return lambda: Midway(client, relay("script"), outside)


def test_a_stream_that_ends_between_parts_commits_nothing(relay, host, outside, wire):
    script, cuts = relay("script"), []

    def cut_once_before_the_last_part(request):
        if request.part.last and not cuts:
            cuts.append(request)
            return True
        return False

    host.tap.on_request = cut_once_before_the_last_part
    [facts] = script.settle(do(outside.note, ["pad", 9, MIB], TELL))
    assert [note["items"] for note in outside.notes()] == [[], []] and len(facts["items"]) == 9
    assert len(wire.all(pb.Part, last=False)) >= 2


def test_a_revoked_attempt_that_returns_late_changes_nothing(relay, outside, wire):
    hasty = relay("hasty")
    late = ["on", 1, [add("lost"), outside.gate, outside.note, add("late"), emit("late")]]
    hasty.send(do(add("a")), do(late, add("b"), emit("b")), do(add("c"), emit("c")))
    assert hasty.values(2) == ["b", "c"] and wire.all(pb.Revoke, key="k")
    outside.open()
    # A host that can stop an attempt leaves no note.
    with suppress(AssertionError):
        wait_until(outside.notes, seconds=1)
    assert (hasty.items(), hasty.state()) == (["a", "b", "c"], {"items": ["a", "b", "c"]})
    assert "late" not in hasty.values()


def test_work_from_a_stream_that_has_ended_is_not_reported_on_the_next(host, midway, outside, wire):
    work = midway()
    host.tap.on_request = lambda request: request.HasField("hello") and wire.mark()
    host.reattach()
    outside.notes(4)
    outside.open()
    work.check_all_is_done_once(attempts=2)
    granted = {each.lease for each in wire.all((pb.Work, task_pb2.Reserve))}
    assert {each.lease for each in wire.all((pb.Result, task_pb2.TaskOp))} <= granted


def test_a_host_outlives_a_killed_controller(rig, host, midway, outside):
    work = midway()
    rig.controller.kill9()
    rig.start_controller()
    outside.notes(4)
    outside.open()
    work.check_all_is_done_once(attempts=2)
    assert host.poll() is None


def test_another_host_takes_over_from_a_killed_one(rig, host, midway, outside):
    work = midway()
    host.kill9()
    outside.open()
    rig.usual_host()
    work.check_all_is_done_once(attempts=2)


def test_a_frozen_host_is_fenced_and_comes_back_with_nothing_stale(rig, host, client, relay, midway, outside):
    """It is connected directly, as the proxy would answer the controller's pings for it."""
    with host.away():
        frozen, cached = rig.launch(direct=True).wait_attached(), relay("script")
        cached.call(add("before"))
        work, old = midway(), frozen.stream()
        frozen.send_signal(signal.SIGSTOP)
    outside.notes(4)
    outside.open()
    cached.call(add("meanwhile"))
    work.check_all_is_done_once(attempts=2)
    with host.away():
        frozen.send_signal(signal.SIGCONT)
        frozen.wait_attached(other_than=old)
        assert cached.items() == ["before", "meanwhile"]
        work.check_all_is_done_once(attempts=2)


@pytest.mark.parametrize("asked_by", ["signal", "operator"])
def test_a_draining_host_finishes_what_it_has_begun_and_exits(rig, host, client, midway, outside, wire, asked_by):
    work = midway()
    if asked_by == "signal":
        host.terminate()
    else:
        client.admin.drain_host(host.name)
    wire.wait_for(pb.AttachRequest, drain=True)
    outside.open()
    assert host.wait(30) == 0
    rig.usual_host()
    work.check_all_is_done_once(attempts=1)
