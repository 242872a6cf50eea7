"""Routers, caps, deletion and snapshots, at moments that a seed seldom finds."""

import pytest

from tasuki_controller.core import keys
from tasuki_proto import limits
from tasuki_proto.v1 import client_pb2, host_pb2

ROUTED = {"key_by": [], "cells_for": True}
NOTHING = {"changes": [], "values": [], "change_ends": [], "value_ends": []}


def send_chunk(host, work, data=b"1", **fields):
    host.say(host_pb2.AttachRequest(snapshots=[host_pb2.SnapshotChunk(lease=work.lease, key="x", data=data, **fields)]))


def ask_for_a_snapshot(bench):
    host = bench.host(compact_after_bytes=1)
    bench.session().send("x")
    host.finish(*host.work())
    [work] = host.work()
    assert work.snapshot
    return host, work


def test_a_full_mailbox_behind_a_router_holds_up_only_its_own_senders(bench):
    host, client = bench.host(mailbox_capacity=1, **ROUTED), bench.session()
    client.send("x", "x", "x")
    assert client.accepted() == []
    host.route(*host.work(), "x")
    assert client.accepted() == [1]
    [work] = host.work()

    client.send("y")
    host.route(*host.work(), "y")
    assert client.accepted() == [4]
    host.finish(work)
    assert client.accepted() == [2, 3]


def test_a_call_goes_ahead_of_a_long_line_and_the_line_loses_nothing(bench):
    bench.restart(credit_inputs=4, work_inputs=4)
    host, client, line = bench.host(), bench.session(), [str(number) for number in range(40)]
    client.send(*line)
    client.call("urgent", "id")
    host.finish(*host.work())
    [work] = host.work()
    assert work.keys[0] == "urgent"
    host.finish(work)
    host.finish_all()
    assert sorted(bench.output()) == sorted([*line, "urgent"])


def test_a_new_cell_that_is_retrying_keeps_its_place_under_the_cap_across_a_restart(bench):
    host, client = bench.host(max_cells=2), bench.session()
    client.send("x")
    client.send("y")
    _, work = host.work()
    host.stop(work, host_pb2.STOP_KIND_FAILED)
    bench.restart()
    host = bench.host(max_cells=1)
    bench.wait(seconds=1)
    host.finish_all()
    assert bench.output() == ["y"]
    assert bench.stored(keys.SETBACK) == []


def test_an_input_that_becomes_a_dead_letter_counts_as_activity(bench):
    host, client = bench.host(idle_ttl_seconds=10, retry_attempts=1), bench.session()
    client.send("x")
    host.finish_all()
    bench.wait(seconds=8)
    client.send("x")
    host.stop(*host.work(), host_pb2.STOP_KIND_FAILED)
    bench.wait(seconds=8)
    assert bench.nodes()["a"].cells == 1
    bench.wait(seconds=3)
    assert bench.nodes()["a"].cells == 0


def test_a_listing_goes_past_a_page_that_was_deleted_under_it(bench):
    bench.restart(page_records=1)
    host, client, reader = bench.host(), bench.session(), bench.peer()
    client.send("x", "y")
    host.finish_all()
    client.send("x")
    reader.say(client_pb2.ReadCellsRequest(relay="relay", node="a"))
    host.finish(*host.work(), deleted=[0])
    [inspect] = [inspect for response in host.hear() for inspect in response.inspects]
    host.say(host_pb2.AttachRequest(inspected=[host_pb2.Inspected(id=inspect.id, states=[b"1"])]))
    assert reader.hear() == [client_pb2.ReadCellsResponse(keys=["y"], states=[b"1"], keyed=True)]


@pytest.mark.parametrize("ending", ["the host leaves", "the run ends"])
def test_the_chunks_of_an_unfinished_snapshot_are_deleted(bench, ending):
    host, work = ask_for_a_snapshot(bench)
    send_chunk(host, work)
    assert bench.stored(keys.SNAPSHOT_CHUNK)
    if ending == "the host leaves":
        host.leave()
    else:
        host.finish(work)
    assert bench.stored(keys.SNAPSHOT_CHUNK) == []


@pytest.mark.parametrize("flaw", ["empty", "too large", "an input", "a deletion", "a failure"])
def test_a_malformed_snapshot_cuts_the_host_off_and_keeps_the_log(bench, monkeypatch, flaw):
    monkeypatch.setattr(limits, "SNAPSHOT_BYTES", 3)
    host, work = ask_for_a_snapshot(bench)
    send_chunk(host, work)
    {
        "empty": lambda: send_chunk(host, work, b"", last=True),
        "too large": lambda: send_chunk(host, work, b"234", last=True),
        "an input": lambda: host.finish(work, counts=[1], change_ends=[0], value_ends=[0]),
        "a deletion": lambda: host.finish(work, deleted=[0]),
        "a failure": lambda: host.stop(work, host_pb2.STOP_KIND_FAILED),
    }[flaw]()
    assert host.error == ("limit.exceeded" if flaw == "too large" else "protocol.violation")
    other = bench.host()
    bench.session().send("x")
    assert [each for r in other.hear() for restore in r.restores for each in restore.records] == [b'{"key": "x"}']


def test_a_snapshot_that_was_not_asked_for_cuts_the_host_off(bench):
    host = bench.host()
    bench.session().send("x")
    send_chunk(host, *host.work(), last=True)
    assert host.error == "protocol.violation"
    assert bench.stored(keys.SNAPSHOT_CHUNK) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"deleted": [1]},
        {"deleted": [0], "counts": [0], **NOTHING},
        {"deleted": [0], "stops": [host_pb2.Stop(kind=host_pb2.STOP_KIND_RUNNING)]},
    ],
    ids=["of no run", "by no input", "by a run that goes on"],
)
def test_a_malformed_deletion_cuts_the_host_off_and_deletes_nothing(bench, fields):
    host, client = bench.host(), bench.session()
    client.send("x")
    host.finish_all()
    client.send("x")
    host.finish(*host.work(), **fields)
    assert (host.error, bench.nodes()["a"].cells) == ("protocol.violation", 1)


@pytest.mark.parametrize(
    "fields",
    [{"values": [b"\xff"]}, {"changes": [b"1"], "change_ends": [1]}],
    ids=["not UTF-8", "with a change"],
)
def test_a_malformed_key_cuts_the_host_off_and_keeps_the_input(bench, fields):
    host = bench.host(**ROUTED)
    bench.session().send("x")
    host.route(*host.work(), "x", **fields)
    assert (host.error, bench.nodes()["a"].backlog) == ("protocol.violation", 1)


def test_a_sweep_of_many_pages_does_not_make_a_busy_host_seem_silent(bench):
    bench.restart(page_records=1)
    host, client = bench.host(idle_ttl_seconds=1, timeout_seconds=1), bench.session()
    client.send(*map(str, range(100)))
    host.finish_all()
    client.send("x")
    bench.wait(seconds=1)
    for _ in range(30):
        bench.now_ms += 1
        bench.turn()
    assert (bench.nodes()["a"].cells, host.error) == (0, None)
