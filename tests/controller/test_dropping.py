"""Nodes that are dropped or redefined while work is under way."""

import pytest

from tasuki_controller.core import keys
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2
from tasuki_testkit.simulator import audits

ROUTED = {"key_by": [], "cells_for": True}


def drop(bench, node="a", relay="relay"):
    assert bench.ask(admin_pb2.DropNodeRequest(relay=relay, node=node)) == admin_pb2.DropNodeResponse()
    audits.books_balance(bench.core.world)


def start_drain(bench):
    drain = bench.peer()
    drain.say(client_pb2.DrainRequest(relay="relay"))
    return drain


def refusals(client):
    return [refusal.error.code for response in client.hear() for refusal in response.refusals]


@pytest.mark.parametrize("restart", [False, True])
def test_dropping_fails_each_call_once_wherever_its_input_waits(bench, restart):
    bench.restart(window_inputs=2, first_run_inputs=1)
    host, client = bench.host(), bench.session()
    for number in range(8):
        client.call("x", f"id {number}")
    assert bench.stored(keys.SPILL_CHUNK)
    host.finish(*host.work())
    assert client.answers() == ["x"]
    host.leave()
    client.call("y", "never routed")
    if restart:
        bench.restart()
        client.say(client_pb2.SessionRequest(open=client.number.to_bytes(16), received=2))
        client.hear()
    drop(bench)
    assert refusals(client) == ["input.dropped"] * 8
    assert bench.stored(*keys.NODE_TABLES) == bench.stored(keys.NODE_COUNTERS)
    assert len(bench.stored(keys.NODE_COUNTERS)) == 1


@pytest.mark.parametrize("options", [{}, ROUTED], ids=["key_by", "cells_for"])
def test_dropping_frees_senders_and_drains_and_fences_leases(bench, options):
    host, client = bench.host(mailbox_capacity=1, **options), bench.session()
    client.send("x", "x", "x")
    if options:
        host.route(*host.work(), "x")
    [work], drain = host.work(), start_drain(bench)
    drop(bench)
    assert set(client.accepted()) == {1, 2, 3}
    assert drain.hear() == [client_pb2.DrainResponse()]
    host.finish(work)
    assert (bench.output(), host.error) == ([], None)

    client.send("y")
    if options:
        host.route(*host.work(), "y")
    host.finish_all()
    assert bench.output() == ["y"]


def test_dropping_a_full_node_lets_its_feeder_go_on(bench):
    feeder, client = bench.host(nodes="aB"), bench.session()
    consumer = bench.host(nodes="Ab", mailbox_capacity=1)
    client.send("x", "x", "x")
    feeder.finish_all()
    client.send("x")
    assert feeder.work() == []
    drop(bench, "b")
    feeder.finish_all()
    consumer.finish_all()
    assert bench.output() == ["x"]


def test_a_drain_waits_at_the_node_that_replaces_a_dropped_one(bench):
    host = bench.host(nodes="ab")
    bench.session().send("x")
    [work], drain = host.work(), start_drain(bench)
    drop(bench, "b")
    host.finish(work)
    assert drain.hear() == []
    host.finish_all()
    assert drain.hear() == [client_pb2.DrainResponse()]


def test_a_read_that_waits_on_a_dropped_node_finds_no_cell(bench):
    host, client, reader = bench.host(), bench.session(), bench.peer()
    client.send("x")
    host.finish_all()
    client.send("x")
    reader.say(client_pb2.ReadCellsRequest(relay="relay", node="a", key="x"))
    drop(bench)
    assert reader.hear() == [client_pb2.ReadCellsResponse(keyed=True)]


def test_a_remote_node_that_turns_out_to_have_cells_for_routes_what_it_had_accepted(bench):
    bench.host(nodes="A")
    client = bench.session()
    client.call("x", "id")
    drain, host = start_drain(bench), bench.host(**ROUTED)
    host.route(*host.work(), "p", "q")
    assert drain.hear() == []
    host.finish_all()
    assert client.answers() == ["x", "x"]
    assert drain.hear() == [client_pb2.DrainResponse()]
    bench.restart()
    assert bench.nodes()["a"].cells == 2


def test_a_run_under_a_replaced_codec_cannot_commit(bench):
    old = bench.host()
    bench.session().send("x")
    [work], new = old.work(), bench.host(state_codec="other")
    old.finish(work)
    assert bench.output() == []
    new.finish_all()
    assert bench.output() == ["x"]


def test_a_graph_change_reaches_every_instance_and_respects_the_data_of_each(bench):
    host = bench.host(nodes="ab")
    bench.ask(client_pb2.CreateRelayRequest(relay="relay", instance="copy"))
    bench.session().send("x", relay="copy")
    host.finish_all()
    assert bench.host(nodes="ac", version=1).error == "topology.node_has_data"

    drop(bench, "b", "copy")
    host.leave()
    host = bench.host(nodes="ac", version=1)
    bench.session().send("y", relay="copy")
    host.finish_all()
    bench.restart()
    assert {name: node.cells for name, node in bench.nodes("copy").items()} == {"a": 2, "c": 1}
    assert {name: node.cells for name, node in bench.nodes().items()} == {"a": 0, "c": 0}
    assert len(bench.stored(keys.NODE_COUNTERS)) == 4


def test_dropping_a_node_between_the_chunks_of_a_snapshot_leaves_nothing(bench):
    host = bench.host(compact_after_bytes=1)
    bench.session().send("x")
    host.finish(*host.work())
    [work] = host.work()
    chunk = host_pb2.SnapshotChunk(lease=work.lease, key="x", data=b"1")
    host.say(host_pb2.AttachRequest(snapshots=[chunk]))
    drop(bench)
    host.say(host_pb2.AttachRequest(snapshots=[chunk]))
    host.leave()
    assert bench.stored(keys.SNAPSHOT_CHUNK, keys.HEAD) == []


def test_a_run_that_turns_slow_after_its_node_was_dropped_is_cancelled(bench):
    host = bench.host()
    bench.session().send("x")
    [work] = host.work()
    drop(bench)
    host.hear()
    host.stop(work, host_pb2.STOP_KIND_RUNNING)
    assert [revoke.key for response in host.hear() for revoke in response.revokes] == ["x"]
