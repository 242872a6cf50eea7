"""The takeover workload passes, reaches each of its faults, and notices each of these bugs."""

from collections import Counter

import pytest

from tasuki_controller.cluster import replica
from tasuki_controller.cluster.log import Fenced
from tasuki_controller.cluster.replica import Replica, Tenure
from tasuki_controller.commit import LogError
from tasuki_testkit.simulator import scenario
from tasuki_testkit.simulator.history import Violation
from tasuki_testkit.simulator.run import play
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.takeover.database import Line
from tasuki_testkit.simulator.takeover.run import TakeoverRun


def simulate(seed):
    system = System(scenario.choose(seed))
    return play(system, TakeoverRun(system)).counts


def assert_caught(promise=""):
    for seed in range(150):
        try:
            simulate(seed)
        except Violation as error:
            if promise in str(error):
                return
    pytest.fail(f"no seed broke {promise!r}")


@pytest.mark.parametrize("entry_bytes", [replica.ENTRY_BYTES, 100])
def test_seeds_pass(monkeypatch, entry_bytes):
    monkeypatch.setattr(replica, "ENTRY_BYTES", entry_bytes)
    counts = sum(map(simulate, range(12)), Counter())
    paths = "path: rebuilt", "path: owner stopped", "path: unreplicated entry lost", "fault: append lands late"
    assert all(counts[path] for path in paths), counts


def test_answering_a_read_without_asking_the_log_is_caught(monkeypatch):
    monkeypatch.setattr(Tenure, "is_shared", False)
    assert_caught("a read is never stale")


def test_taking_an_unknown_outcome_for_success_is_caught(monkeypatch):
    async def append(line, *arguments):
        try:
            await usual(line, *arguments)
        except Fenced:
            raise
        except LogError:
            pass

    usual = Line.append
    monkeypatch.setattr(Line, "append", append)
    assert_caught("never")


def test_following_by_position_alone_is_caught(monkeypatch):
    async def read(line, after):
        page = await usual(line, after)
        entries = [
            entry._replace(previous=replica.Place(after + at), place=replica.Place(after + at + 1))
            for at, entry in enumerate(page.entries)
        ]
        return page._replace(entries=entries, tail=replica.Place(page.tail.position))

    async def claim(line, epoch):
        return replica.Place((await usual_claim(line, epoch)).position)

    usual, usual_claim, apply = Line.read, Line.claim, Replica.apply
    monkeypatch.setattr(Line, "read", read)
    monkeypatch.setattr(Line, "claim", claim)
    monkeypatch.setattr(Replica, "apply", lambda self, batch, place: apply(self, batch, replica.Place(place.position)))
    assert_caught("every standby has the owner's store")


def test_trimming_past_the_snapshot_is_caught(monkeypatch):
    usual = Line.save_snapshot
    monkeypatch.setattr(Line, "save_snapshot", lambda line, epoch, at, chunks: usual(line, epoch, at + 3, chunks))
    assert_caught("a healed system finishes its work")


def test_never_trimming_is_caught(monkeypatch):
    monkeypatch.setattr(Tenure, "trim", lambda tenure: tenure._replica.log.read(0))
    assert_caught("the log is trimmed")
