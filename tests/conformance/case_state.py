"""A Cell's state: restoring, snapshots, seeds, deletion and inspection."""

import json

import pytest

from conformance.scripts import MIB, TELL, add, do, emit
from support.cluster import wait_until
from tasuki import TasukiError
from tasuki_proto.v1 import host_pb2 as pb


def restored(wire):
    return [kind for restore in wire.all(pb.Restore) for kind in restore.kinds]


def test_a_state_is_kept_between_runs(relay, wire):
    script = relay("script")
    for item in "abc":
        script.call(add(item))
    assert script.items() == script.state()["items"] == ["a", "b", "c"]
    assert not wire.all(pb.Stop, kind=pb.STOP_KIND_UNLOADED)


def test_the_cells_of_one_batch_are_each_restored_from_their_own_log(relay, host):
    script, items = relay("script"), [str(number) * 300 for number in range(4)]
    for item in items:
        script.settle(*(do(add(item), add(key), key=key) for key in "ab"))
    host.reattach()
    told = script.settle(*(do(TELL, key=key) for key in "abc"))
    assert {facts["key"]: facts["items"] for facts in told} == {
        key: [each for item in items for each in (item, key)] for key in "ab"
    } | {"c": []}


def test_a_log_may_come_in_several_records_and_messages(relay, host, wire):
    script, items = relay("script"), [letter * MIB for letter in "abcde"]
    for item in items:
        script.call(add(item))
    host.reattach()
    assert script.items() == items
    assert len(wire.all(pb.Restore)) > 1


def test_a_cell_is_restored_from_a_snapshot_and_the_changes_since(relay, host, wire, client):
    script = relay("script")
    script.settle(do(add("a"), add("b")), do(add("z"), key="other"))
    assert script.compact() == 2
    script.call(add("c"))
    host.reattach()
    assert (script.items(), script.items("other")) == (["a", "b", "c"], ["z"])
    assert restored(wire) == [pb.RECORD_KIND_SNAPSHOT, pb.RECORD_KIND_CHANGES, pb.RECORD_KIND_SNAPSHOT]
    script.call(add("d"))
    assert client.admin.cell_history(script.name, "script", "k").last_seq == 4


def test_a_snapshot_may_be_asked_of_a_cell_that_is_not_in_memory(relay, host):
    script = relay("script")
    script.call(add("a"))
    host.reattach()
    assert script.compact() == 1
    host.reattach()
    assert script.items() == ["a"]


def test_snapshots_come_between_the_runs_of_a_busy_cell(relay, host):
    counted, items = relay("counted"), [f"{number:050}" for number in range(400)]
    counted.settle(*(do(add(item)) for item in items))
    wait_until(lambda: counted.status().snapshots)
    host.reattach()
    assert counted.items() == items


def test_a_large_snapshot_travels_in_chunks(relay, host, wire):
    """Its characters take three bytes, so chunks end inside them."""
    script, items = relay("script"), [letter + "語" * (MIB // 2) for letter in "abc"]
    for item in items:
        script.call(add(item))
    assert script.compact() == 1
    assert len(wire.all(pb.SnapshotChunk)) > 1
    host.reattach()
    assert script.items() == items


def test_large_states_are_inspected_in_chunks(relay, client):
    script, lengths = relay("script"), {"a": 1, "b": 5 * MIB // 2, "c": 5 * MIB}
    script.settle(*(do(["pad", 1, length], key=key) for key, length in lengths.items()))
    states = {cell.key: cell.state["items"] for cell in client.cells(script.name, "script")}
    assert states == {key: ["x" * length] for key, length in lengths.items()}


def test_a_state_past_the_limit_keeps_its_log_and_goes_on(relay):
    script = relay("script")
    script.call(["pad", 257, MIB])
    script.compact()
    assert wait_until(lambda: script.status().alerts)["k"].startswith("limit.exceeded")
    assert script.call(emit("alive"), ["delete"]) == ["alive"]


def test_a_seed_is_a_cells_first_state(relay, host):
    script = relay("script", {"k": {"items": ["seed"]}})
    script.call(add("a"))
    host.reattach()
    assert (script.items(), script.items("other")) == (["seed", "a"], [])


def test_a_seed_that_does_not_fit_is_refused(relay):
    with pytest.raises(TasukiError, match="items"):
        relay("script", {"k": {"items": 7}})


def test_a_host_says_when_it_lacks_a_state(relay, host, wire):
    """It is told that it has one, which it must have dropped with the last stream."""
    script = relay("script")
    script.call(add("a"))
    host.reattach()

    def withhold_the_log(response):
        if response.work:
            host.tap.on_response = None
            del response.restores[:], response.work[0].fresh[:]

    host.tap.on_response = withhold_the_log
    assert [(facts["items"], facts["attempt"]) for facts in script.call(TELL)] == [(["a"], 1)]
    assert len(wire.all(pb.Stop, kind=pb.STOP_KIND_UNLOADED)) == 1


def test_an_inspection_says_when_it_lacks_a_state(relay, host, wire):
    script = relay("script")
    script.call(add("a"))

    def ask_for_another_cell(response):
        if response.inspects:
            host.tap.on_response = None
            response.inspects[0].keys[0] = "never run"

    host.tap.on_response = ask_for_another_cell
    assert script.state() == {"items": ["a"]}
    assert wire.all(pb.Inspected)[0].states == [b""]


def test_a_deleted_cell_starts_afresh_within_its_batch(relay):
    script = relay("script")
    doomed = do(add("b"), ["delete"], emit("last words"))
    values = script.settle(do(add("z"), key="other"), do(add("a")), doomed, do(add("c"), TELL))
    assert (values[0], values[1]["items"]) == ("last words", ["c"])
    script.call(["delete"])
    assert (script.state(), script.state("other")) == (None, {"items": ["z"]})


def test_a_fresh_run_ignores_the_state_in_memory(relay, client):
    script = relay("script")
    script.call(add("a"))
    client.admin.delete_cell(script.name, "script", "k")
    assert script.items() == []


def test_an_inspection_folds_logs_on_the_side(relay, host, client):
    script = relay("script")
    script.settle(*(do(add(key), key=key) for key in "abc"))
    host.reattach()
    script.call(add("warm"), key="b")
    states = {cell.key: cell.state["items"] for cell in client.cells(script.name, "script")}
    assert states == {"a": ["a"], "b": ["b", "warm"], "c": ["c"]}


@pytest.mark.parametrize(("seq", "limit"), [(2, 5), (3, 5), (4, 1), (5, 2), (5, 0)])
def test_history_gives_a_past_state_and_the_changes_before_it(relay, client, seq, limit):
    script, items = relay("script"), [f"item{number}" for number in range(1, 6)]
    script.call(*map(add, items[:2]))
    script.compact()
    script.call(*map(add, items[2:]))
    history = client.admin.cell_history(script.name, "script", "k", seq=seq, limit=limit)
    assert history.state == {"items": items[:seq]}
    assert list(history.changes) == list(range(max(2, seq - limit) + 1, seq + 1))
    assert all(f"item{number}" in json.dumps(change) for number, change in history.changes.items())
    assert script.items() == items
