"""Timers and event time."""

import random
from collections import defaultdict
from hashlib import sha256

import pytest

from conformance.scripts import MIB, TELL, add, do, emit, pick
from tasuki_proto.v1 import host_pb2 as pb

LATENESS_MS = 10
END_MS = 10**6


def test_wall_timers_fire_once_with_their_payloads(relay, client):
    script, began_ms = relay("script"), client.admin.status().now_ms
    script.call(["after", "soon", 30, [add("soon"), TELL]], ["wall", "past", 5, [add("past"), TELL]])
    past, soon = script.values(2)
    assert pick(past, "firing", "now", "items") == (["past", "wall", 5], 5, ["past"])
    assert soon["firing"] == ["soon", "wall", soon["now"]]
    assert began_ms + 30 <= soon["now"] <= client.admin.status().now_ms
    assert (script.items(), script.status().timers) == (["past", "soon"], 0)


def test_a_firing_may_cancel_or_replace_a_timer_that_came_with_it(relay):
    script, first = relay("script"), [emit("a"), ["cancel", "b"], ["wall", "c", 9, [emit("new c")]]]
    others = (["wall", name, at, [emit(name)]] for name, at in [("b", 2), ("c", 3), ("d", 4)])
    script.call(["wall", "a", 1, first], *others)
    assert (script.values(3), script.status().timers) == (["a", "d", "new c"], 0)


def test_a_failed_attempt_sets_and_cancels_nothing(relay, client):
    script, hour = relay("script"), 3_600_000
    failing = do(["cancel", "kept"], ["after", "lost", hour, []], ["reject", "no"])
    script.settle(do(["after", "kept", hour, []]), failing, do(["after", "next", 2 * hour, []]))
    assert [timer.name for timer in client.admin.describe_cell(script.name, "script", "k").timers] == ["kept", "next"]


def test_a_firings_idempotency_key_follows_from_its_cause(relay, wire, store_id):
    """The second timer fires in the run that sets it, so only the host knows its cause."""
    timed = relay("timed")
    timed.settle(do(["event", "é", 1, [TELL, ["event", "next", 2, [TELL, ["wall", "w", 3, [TELL]]]]]], time=99))
    told = timed.values(3)
    work = next(work for work in wire.all(pb.Work) if work.event_times)
    cause, expected = work.seqs[0], []
    for name in "é", "next", "w":
        digest = sha256(f"{cause}-{name}".encode()).digest()
        expected.append(f"{store_id}-{work.node}-t{digest[:12].hex()}")
        cause = int.from_bytes(digest[:8]) | 1 << 63
    assert [facts["idempotency_key"] for facts in told] == expected


@pytest.mark.parametrize("kind", ["wall", "event"])
def test_a_firing_is_retried_buried_and_redriven_like_an_input(relay, outside, kind):
    timed = relay("timed")
    timed.send(do([kind, "t", 7, [add("a"), outside.note, outside.while_shut(["fail", "down"])]], time=99))
    assert [(letter.code, letter.attempts) for letter in timed.dead(1)] == [("handler.failed", 3)]
    outside.open()
    timed.redrive()
    notes = outside.notes(4)
    assert [pick(note, "attempt", "firing", "now", "items") for note in notes] == [
        (attempt, ["t", kind, 7], 7, ["a"]) for attempt in (1, 2, 3, 1)
    ]
    assert len({note["idempotency_key"] for note in notes}) == 1


def test_an_item_that_the_controller_refuses_is_undone_with_those_after_it(relay):
    script = relay("script")
    too_many = do(add("lost"), *(["after", name, 3_600_000, []] for name in "abcde"))
    [facts] = script.settle(do(add("a")), too_many, do(add("c"), TELL))
    assert (facts["items"], [letter.code for letter in script.dead()]) == (["a", "c"], ["timer.limit"])


def test_a_router_keeps_times_in_step_with_inputs_that_it_rejects(relay):
    told = relay("timed").settle(do(TELL, time=-50), {"key": "k", "do": 0}, do(TELL, time=70), do(TELL, time=59))
    assert [pick(facts, "now", "late") for facts in told] == [(-50, False), (70, False), (59, True)]


def test_timers_of_one_time_fire_in_the_order_of_their_code_points(relay, client):
    """UTF-16 would put the last two the other way round."""
    timed, names = relay("timed"), ["B", "a", "é", "\uff21", "𝄞"]
    setting = [["event", name, 5, [emit(name)]] for name in reversed(names)]
    assert timed.settle(do(*setting, time=0), do(time=100)) == names


def test_a_run_ends_where_timers_may_have_been_left_out(relay, client, wire):
    """The payload of `a` fills the message, so the host cannot know that `b` comes before `c`."""
    timed, bulk = relay("timed"), ["on", 0, ["x" * 2 * MIB]]
    timed.call(["event", "a", 5, [bulk, emit("a"), ["event", "c", 5, [emit("c")]]]], ["event", "b", 5, [emit("b")]])
    client.advance(timed.name, 5)
    assert timed.values(3) == ["a", "b", "c"]
    assert [timer.name for timer in next(work for work in wire.all(pb.Work) if work.timers).timers] == ["a"]


def random_script(draw, around_ms, depth=0):
    script = [TELL]
    for _ in range(draw.randrange(4 - depth)):
        name, at_ms = draw.choice("abcd"), around_ms + draw.randrange(-15, 25, 5)
        script.append(
            ["cancel", name] if draw.random() < 0.2 else ["event", name, at_ms, random_script(draw, at_ms, depth + 1)]
        )
    luck = draw.random()
    return script + [["reject", "no"]] * (luck < 0.08) + [["on", 1, [["fail", "once"]]]] * (luck > 0.97)


def one_at_a_time(inputs):
    """By key: the timer or None, the clock and the lateness of each item that commits."""
    told, timers, watermark_ms = defaultdict(list), defaultdict(dict), -END_MS

    def run(key, script, *facts):
        if ["reject", "no"] not in script:
            told[key].append(facts)
            for op in script:
                if op[0] == "event":
                    timers[key][op[1]] = op[2:]
                elif op[0] == "cancel":
                    timers[key].pop(op[1], None)

    def fire():
        for key, pending in timers.items():
            while due := [(at_ms, name) for name, (at_ms, _) in pending.items() if at_ms <= watermark_ms]:
                at_ms, name = min(due)
                run(key, pending.pop(name)[1], [name, "event", at_ms], at_ms, False)

    for input in inputs:
        watermark_ms = max(watermark_ms, input["time"] - LATENESS_MS)
        fire()
        run(input["key"], input["do"], None, input["time"], input["time"] < watermark_ms)
    watermark_ms = END_MS
    fire()
    return told


@pytest.mark.parametrize("seed", range(3))
def test_inputs_and_firings_interleave_as_if_run_one_at_a_time(relay, client, seed):
    draw, timed = random.Random(seed), relay("timed")
    times = [number * 2 + draw.randrange(-15, 15) for number in range(120)]
    inputs = [do(*random_script(draw, time), key=draw.choice("xyz"), time=time) for time in times]
    timed.settle(*inputs[:40])
    timed.send(*inputs[40:])
    client.advance(timed.name, END_MS)
    told = defaultdict(list)
    for facts in timed.settle():
        told[facts["key"]].append(pick(facts, "firing", "now", "late"))
    assert told == one_at_a_time(inputs)
