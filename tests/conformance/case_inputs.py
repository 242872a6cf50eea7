"""Runs of inputs: order, failures, keys and ports."""

import pytest

from conformance.scripts import MIB, TELL, add, do, emit, pick
from tasuki_proto.v1 import host_pb2 as pb


def test_each_cell_takes_its_inputs_in_order(relay, client):
    script, keys = relay("script"), [f"k{number}" for number in range(20)]
    script.settle(*(do(add(str(n)), emit([key, n]), key=key) for n in range(50) for key in keys))
    records = list(client.read(script.name))
    for key in keys:
        assert [record.value for record in records if record.key == key] == [[key, n] for n in range(50)]
    assert {cell.key: cell.state for cell in client.cells(script.name, "script")} == {
        key: {"items": list(map(str, range(50)))} for key in keys
    }


def test_an_input_may_have_any_number_of_changes_and_values(relay, client):
    script = relay("script")
    inputs = [do(), do(add("a"), add("b")), do(emit(1), emit(2), emit(3)), do(add("c"), emit(4)), do()]
    assert script.settle(*inputs) == [1, 2, 3, 4]
    history = client.admin.cell_history(script.name, "script", "k")
    assert (history.seq, history.state) == (3, {"items": ["a", "b", "c"]})


def test_a_failed_attempt_in_a_batch_leaves_nothing_and_is_retried(relay, outside, wire):
    script = relay("script")
    flaky = do(outside.note, add("b"), emit("b"), ["on", 1, [emit("lost", "side"), ["fail", "once"]]])
    script.settle(do(add("a"), emit("a")), flaky, do(outside.note, add("c"), emit("c")), do(add("z"), key="other"))
    assert script.values() == ["a", "b", "c"]
    assert [pick(note, "attempt", "items") for note in outside.notes()] == [(1, ["a"]), (2, ["a"]), (1, ["a", "b"])]
    assert (script.items(), script.items("other")) == (["a", "b", "c"], ["z"])
    [stop] = wire.all(pb.Stop, kind=pb.STOP_KIND_FAILED)
    assert stop.error.code == "handler.failed" and "once" in stop.error.message


def test_a_failure_in_a_later_run_is_laid_at_that_cell(relay):
    script = relay("script")
    script.settle(*(do(add(key), *([["fail", key]] if key in "ce" else []), key=key) for key in "abcdef"))
    assert sorted((letter.key, letter.attempts) for letter in script.dead()) == [("c", 3), ("e", 3)]
    assert [script.items(key) for key in "abcdef"] == [["a"], ["b"], [], ["d"], [], ["f"]]


@pytest.mark.parametrize(
    ("bad", "code", "attempts"),
    [
        (do(add("lost"), emit("lost"), ["delete"], ["reject", "no good"]), "handler.non_retryable", 1),
        (do(add("lost"), emit("lost"), ["delete"], ["fail", "no good"]), "handler.failed", 3),
        ({"key": "k", "do": "no good"}, "input.invalid", 1),
    ],
    ids=["rejected", "exhausted", "undecodable"],
)
def test_an_input_that_fails_for_good_is_a_dead_letter_and_the_run_goes_on(relay, bad, code, attempts):
    script = relay("script")
    assert script.settle(do(key="other"), do(add("a"), emit("a")), bad, do(add("c"), emit("c"))) == ["a", "c"]
    [letter] = script.dead()
    assert (letter.input, letter.key, letter.code, letter.attempts) == (bad, "k", code, attempts)
    assert code == "input.invalid" or "no good" in letter.error
    assert script.items() == ["a", "c"]


@pytest.mark.parametrize("failure", ["reject", "fail"])
def test_a_held_cell_runs_nothing_past_its_failure(relay, client, outside, failure):
    held = relay("held")
    held.send(do(add("a")), do(add("b"), outside.while_shut([failure, "wait"])), do(outside.note, add("c")))
    assert [(cell.key, cell.attempts) for cell in held.parked("held")] == [("k", 1 if failure == "reject" else 3)]
    assert (held.state(), outside.notes()) == ({"items": ["a"]}, [])
    outside.open()
    client.admin.release_cell(held.name, "held", "k")
    assert held.items() == ["a", "b", "c"]


def test_the_idempotency_key_names_the_store_the_node_and_the_seq(relay, wire, store_id):
    told = relay("script").settle(*(do(TELL, key=key) for key in "abab"))
    sent = {f"{store_id}-{work.node}-{seq}" for work in wire.all(pb.Work) for seq in work.seqs}
    assert sorted(facts["idempotency_key"] for facts in told) == sorted(sent) and len(sent) == 4


def test_the_idempotency_key_outlasts_retries_and_a_redrive(relay, outside):
    script = relay("script")
    script.settle(do(outside.note, outside.while_shut(["fail", "down"])))
    outside.open()
    script.redrive()
    assert [note["attempt"] for note in outside.notes()] == [1, 2, 3, 1]
    assert len({note["idempotency_key"] for note in outside.notes()}) == 1


def test_values_go_by_their_ports_and_reach_a_remote_node(relay):
    graph = relay("graph")
    onward = do(emit("second"), TELL, key="far")
    graph.settle(do(emit(1)), do(emit(2, "side"), emit(onward, "next"), emit(3, "nowhere"), TELL), do(emit(4, "side")))
    assert graph.values(output="side") == [2, 4]
    assert [value for value in graph.values() if not isinstance(value, dict)] == [1, "second"]
    assert [pick(value, "key", "side") for value in graph.values() if isinstance(value, dict)] == [
        ("k", True),
        ("far", False),
    ]
    assert graph.status().unconsumed == 1


def test_a_router_gives_each_input_its_keys(relay, client):
    routed = relay("routed")
    keys = [["a"], [], ["b", "a"], ['é "𝄞"'], ["b"]]
    routed.settle(*(do(add(str(number)), keys=each) for number, each in enumerate(keys)))
    states = {cell.key: cell.state["items"] for cell in client.cells(routed.name, "routed")}
    assert states == {"a": ["0", "2"], "b": ["2", "4"], 'é "𝄞"': ["3"]}


def test_a_router_fails_like_a_handler(relay):
    routed = relay("routed")
    inputs = do(emit(1), keys=["a"]), do(emit(2)), {"key": "", "do": 0}, do(emit(3), keys=["a"])
    assert routed.settle(*inputs) == [1, 3]
    assert [(each.code, each.attempts) for each in routed.dead()] == [("handler.failed", 3), ("input.invalid", 1)]


def test_static_cells_exist_from_the_start(relay):
    fixed = relay("fixed")
    assert fixed.state("b") == {"items": []}
    assert fixed.settle(do(TELL, keys=["a"]), do(TELL, keys=["c"]))[0]["key"] == "a"
    assert [letter.code for letter in fixed.dead()] == ["input.bad_key"]


def test_the_runs_of_a_concurrent_tasklet_overlap_and_have_no_key(relay, outside):
    pool = relay("pool")
    pool.send(*(do(outside.note, outside.gate, emit(number)) for number in range(4)))
    assert [pick(note, "key", "items") for note in outside.notes(4)] == [("", None)] * 4
    outside.open()
    assert sorted(pool.values(4)) == [0, 1, 2, 3]


def test_a_slow_run_commits_what_it_has_done_and_holds_up_no_other_cell(relay, outside, wire):
    script = relay("script")
    slow = do(add("b"), outside.note, outside.gate, add("c"), emit("b"))
    script.send(do(add("a"), emit("a")), slow, do(add("d"), emit("d")), do(emit("other"), key="other"))
    assert sorted(script.values(2)) == ["a", "other"]
    outside.notes(1)
    wire.wait_for(pb.Stop, kind=pb.STOP_KIND_RUNNING)
    assert script.state() == {"items": ["a"]}
    outside.open()
    assert (script.items(), script.values()[2:4]) == (["a", "b", "c", "d"], ["b", "d"])
    assert len(outside.notes()) == 1


def test_a_slow_run_may_end_in_a_failure(relay, outside, wire):
    script = relay("script")
    script.send(do(add("a")), do(add("lost"), outside.gate, ["reject", "late"]), do(add("c")))
    wire.wait_for(pb.Stop, kind=pb.STOP_KIND_RUNNING)
    outside.open()
    assert (script.items(), len(script.dead())) == (["a", "c"], 1)


def test_the_wall_clock_is_the_controllers_at_dispatch(relay, host):
    def set_back(response):
        for work in response.work:
            work.now_ms = 1234

    host.tap.on_response = set_back
    assert pick(relay("script").call(TELL)[0], "now", "late", "run_id", "firing") == (1234, False, "", None)


def test_the_logical_clock_counts_committed_changes_and_stands_still_in_an_attempt(relay, host):
    counted = relay("counted")
    inputs = do(add("a"), add("b"), TELL), do(add("lost"), ["reject", "no"]), do(TELL, add("c")), do(TELL)
    assert [pick(facts, "key", "now") for facts in counted.settle(*inputs)] == [("", 0), ("", 2), ("", 3)]
    host.reattach()
    counted.call(add("d"), ["after", "t", 0, [TELL]])
    assert counted.values(4)[3]["now"] == 4


def test_values_come_back_as_they_went(relay, host):
    texts = ["", "𝄞 é 日本", 'a\nb\r\u2028"\\\0']
    values = [None, True, 0, -1.5, 2**53 - 1, 1e300, *texts, [], {}, {"a": None, "__proto__": [{"b": 1}]}]
    script, key = relay("script"), "𝄞 /\n"
    assert script.call(*map(emit, values), *map(add, texts), key=key) == values
    host.reattach()
    assert pick(script.call(TELL, key=key)[0], "key", "items") == (key, texts)


def test_a_value_may_be_as_large_as_the_limit_allows(relay):
    text = "x" * (16 * MIB - 100)
    assert relay("script").call(emit(text)) == [text]


@pytest.mark.slow
def test_an_attempt_may_be_larger_than_a_grpc_message(relay):
    told = relay("script").call(["pad", 13, MIB], *[TELL] * 11)
    assert [facts["items"] for facts in told] == [["x" * MIB] * 13] * 11


@pytest.mark.parametrize(
    ("mib", "count"), [(17, 1), pytest.param(13, 40, marks=pytest.mark.slow)], ids=["value", "attempt"]
)
def test_what_is_past_a_limit_fails_its_input_and_not_the_stream(relay, mib, count):
    script = relay("script")
    script.settle(do(["pad", mib, MIB], *[TELL] * count))
    assert [(letter.code, letter.attempts) for letter in script.dead()] == [("limit.exceeded", 1)]
    assert script.items() == []


def test_a_run_under_suspicion_ends_after_one_item(relay, host, wire):
    """The input sets a timer that is due at once, so a host that went on would have more to do."""
    timed, deaths = relay("timed"), []

    def die_three_times(response):
        if len(deaths) < 3 and any(work.event_times for work in response.work):
            deaths.append(response)
            return True
        return False

    host.tap.on_response = die_three_times
    assert timed.settle(do(["event", "t", 0, [emit("fired")]], emit("ran"), time=100)) == ["ran", "fired"]
    lease = wire.all(pb.Work, single=True)[0].lease
    assert sum(sum(result.counts) for result in wire.all(pb.Result, lease=lease)) == 1
