import json
from random import Random

import pytest

from tasuki_controller.core import keys
from tasuki_proto.v1 import client_pb2, host_pb2

TIMER_TABLES = keys.TIMER_SET, keys.TIMER_PAYLOAD, keys.WALL_TIMERS, keys.EVENT_TIMERS
NO_EFFECTS = {"changes": [], "values": [], "change_ends": [0], "value_ends": [0]}
TWO_ITEMS = {"counts": [2], "change_ends": [1, 1], "value_ends": [1, 1]}


def timer(**fields):
    defaults = {"name": "t", "kind": host_pb2.TIMER_KIND_AFTER, "time_ms": 500, "payload": b"null"}
    return host_pb2.Timer(**defaults | fields)


BAD_TIMERS = {
    "no kind": {"timers": [timer(kind=host_pb2.TIMER_KIND_UNSPECIFIED)]},
    "an unknown kind": {"timers": [timer(kind=99)]},
    "an event timer without event time": {"timers": [timer(kind=host_pb2.TIMER_KIND_EVENT)]},
    "a time out of range": {"timers": [timer(time_ms=2**63 - 1)]},
    "a timer from no item": {"timers": [timer(at=1)]},
    "a timer from a rejected input": {"timers": [timer()], "rejections": [host_pb2.Rejection(input=0)]} | NO_EFFECTS,
    "a firing that is no item": {"fired": {1: "t"}},
    "a firing of no timer": {"fired": {1: "t"}} | TWO_ITEMS,
    "a firing that is early": {"timers": [timer()], "fired": {1: "t"}} | TWO_ITEMS,
    "an item that is neither input nor firing": {"timers": [timer()]} | TWO_ITEMS,
}


@pytest.mark.parametrize("flaw", BAD_TIMERS)
def test_a_malformed_timer_cuts_the_host_off_and_commits_nothing(bench, flaw):
    host = bench.host(on_timer=True)
    bench.session().send("x")
    host.finish(*host.work(), **BAD_TIMERS[flaw])
    assert host.error == "protocol.violation"
    assert bench.output() == bench.stored(*TIMER_TABLES) == []

    bench.host(on_timer=True).finish_all()
    assert bench.output() == ["x"]


def test_a_tasklet_without_on_timer_cannot_set_one(bench):
    host = bench.host()
    bench.session().send("x")
    host.finish(*host.work(), timers=[timer()])
    assert host.error == "protocol.violation"


def test_a_routers_time_for_a_run_that_it_does_not_hold_is_ignored(bench):
    host = bench.host(event_time=True)
    bench.session().send("x")
    runs = {"keys": ["other", ""], "change_seqs": [0, 0], "counts": [1, 1], "change_ends": [0, 0], "value_ends": [0, 0]}
    host.route(*host.work(), **runs, event_times=[9, 5])
    assert bench.nodes()["a"].watermark_ms == 5


def test_event_time_alone_does_not_let_a_tasklet_set_a_timer(bench):
    host = bench.host(event_time=True)
    bench.session().send("x")
    host.route(*host.work(), event_times=[0])
    host.finish(*host.work(), timers=[timer()])
    assert (host.error, bench.host(event_time=True).error) == ("protocol.violation", None)


@pytest.mark.parametrize("times", [[], [1, 2], [2**63 - 1], [-(2**63)]])
def test_a_router_must_give_one_sound_time_for_each_input(bench, times):
    host = bench.host(event_time=True)
    bench.session().send("x")
    host.route(*host.work(), event_times=times)
    assert host.error == "protocol.violation"


def test_an_event_timer_cannot_fire_ahead_of_the_watermark(bench):
    host = bench.host(event_time=True, on_timer=True)
    bench.session().send("x")
    host.route(*host.work(), event_times=[499])
    host.finish(*host.work(), timers=[timer(kind=host_pb2.TIMER_KIND_EVENT)], fired={1: "t"}, **TWO_ITEMS)
    assert host.error == "protocol.violation"


def test_a_timer_cannot_fire_twice_in_one_result(bench):
    host = due_timer(bench)
    ends = {"change_ends": [0, 0], "value_ends": [0, 0]}
    host.finish(*host.work(), counts=[2], fired={0: "t", 1: "t"}, **ends)
    assert host.error == "protocol.violation"
    assert len(bench.stored(keys.WALL_TIMERS)) == 1


def due_timer(bench, **settings):
    host = bench.host(on_timer=True, **settings)
    bench.session().send("x")
    host.finish(*host.work(), timers=[timer()])
    bench.wait(seconds=1)
    return host


def test_after_a_restart_a_failed_firing_is_retried_before_later_inputs(bench):
    host = due_timer(bench)
    host.stop(*host.work(), host_pb2.STOP_KIND_FAILED)
    bench.session().send("x")
    bench.now_ms += 1000
    bench.restart()
    [work] = bench.host(on_timer=True).work()
    assert (list(work.counts), [each.name for each in work.timers], dict(work.failed_attempts)) == ([0], ["t"], {0: 1})


def test_a_failed_firing_is_not_blamed_on_a_timer_that_an_earlier_firing_put_off(bench):
    host = bench.host(on_timer=True, retry_attempts=1)
    bench.session().send("x")
    host.finish(*host.work(), timers=[timer(name=name) for name in "abc"])
    bench.wait(seconds=1)
    put_off, failed = timer(name="b", time_ms=60_000), host_pb2.Stop(kind=host_pb2.STOP_KIND_FAILED)
    host.finish(*host.work(), counts=[1], fired={0: "a"}, timers=[put_off], stops=[failed], **NO_EFFECTS)
    [letter] = bench.ask(client_pb2.ListDeadLettersRequest(relay="relay")).dead_letters
    assert json.loads(letter.input)["name"] == "c"
    bench.wait(seconds=61)
    assert [each.name for work in host.work() for each in work.timers] == ["b"]


def test_a_timer_fires_once_on_its_second_after_an_outage_and_a_cancelled_one_never(bench):
    host, client, start_ms = bench.host(on_timer=True), bench.session(), bench.now_ms
    for ops in (
        [timer(name=name, kind=host_pb2.TIMER_KIND_WALL, time_ms=start_ms + 60_000) for name in ("kept", "gone")],
        [timer(name="gone", kind=host_pb2.TIMER_KIND_CANCEL)],
    ):
        client.send("x")
        host.finish(*host.work(), timers=ops)
    bench.wait(seconds=20)
    assert not host.work()

    bench.now_ms += 20_000
    bench.restart()
    hosts, firings = [bench.host(on_timer=True) for _ in range(2)], []
    for _ in range(140):
        bench.wait(seconds=1)
        for host in hosts:
            for work in host.work():
                firings += [(each.name, bench.now_ms - start_ms) for each in work.timers]
                host.finish(work, counts=[1], fired={0: "kept"}, **NO_EFFECTS)
    assert firings == [("kept", 60_000)]
    assert not bench.stored(*TIMER_TABLES)


def freeze(bench):
    for _ in range(6):
        bench.wait(seconds=1)
    return [letter.error.code for letter in bench.ask(client_pb2.ListDeadLettersRequest(relay="relay")).dead_letters]


def test_a_firing_that_freezes_its_host_alone_times_out(bench):
    host = due_timer(bench, timeout_seconds=1, retry_attempts=1)
    assert freeze(bench) == ["handler.timeout"]
    assert host.error == "host.silent"


def test_an_input_is_not_blamed_for_a_freeze_while_a_firing_was_out_too(bench):
    host = due_timer(bench, timeout_seconds=1, retry_attempts=1)
    bench.session().send("y")
    assert freeze(bench) == []
    assert host.error == "host.silent"


def set_timers(bench, host, ops):
    bench.session().send("x")
    host.finish(*host.work(), timers=ops)


def wall_timer(name, time_ms):
    return timer(name=name, kind=host_pb2.TIMER_KIND_WALL, time_ms=time_ms)


def test_a_cell_whose_timers_grow_and_shrink_fires_each_in_order(bench):
    bench.restart(tail_bytes=16)
    host, random, pending, most_pages = bench.host(on_timer=True), Random(1), {}, 0
    for step in range(90):
        ops = []
        for name in map(str, random.sample(range(200), random.choice([1, 2, 20]) if step < 50 else 0)):
            pending.pop(name, None)
            if random.random() < 0.2:
                ops.append(timer(name=name, kind=host_pb2.TIMER_KIND_CANCEL))
            else:
                pending[name] = bench.now_ms + random.randrange(1, 40_000)
                ops.append(wall_timer(name, pending[name]))
        set_timers(bench, host, ops)
        most_pages = max(most_pages, len(bench.stored(keys.TIMER_SET)))
        bench.wait(seconds=1)
        due, fired = sorted((at_ms, name) for name, at_ms in pending.items() if at_ms <= bench.now_ms), []
        for work in host.work():
            fired += [(each.time_ms, each.name) for each in work.timers]
            names, ends = dict(enumerate(each.name for each in work.timers)), [0] * len(work.timers)
            host.finish(work, counts=[len(ends)], fired=names, change_ends=ends, value_ends=ends)
        assert fired == due
        pending = {name: at_ms for name, at_ms in pending.items() if at_ms > bench.now_ms}
        assert bench.nodes()["a"].timers == len(pending)
    assert most_pages > 10
    assert not bench.stored(*TIMER_TABLES)


def test_one_more_timer_rewrites_little_of_a_large_set_and_counts_against_the_cap(bench):
    host = bench.host(on_timer=True, max_timers_per_cell=2001)
    set_timers(bench, host, [timer(name=str(number)) for number in range(2000)])
    before = dict(bench.disk.data)
    set_timers(bench, host, [timer(name="last")])
    written = sum(len(value) for key, value in bench.disk.data.items() if before.get(key) != value)
    assert written < sum(map(len, before.values())) / 10

    set_timers(bench, host, [timer(name="too many")])
    [letter] = bench.ask(client_pb2.ListDeadLettersRequest(relay="relay")).dead_letters
    assert letter.error.code == "timer.limit"
