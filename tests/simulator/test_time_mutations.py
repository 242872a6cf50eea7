"""Each test breaks timers or watermarks in one way, and the simulator must notice."""

from msgspec.structs import replace

from tasuki_controller.core import clocks, firings, graphs, keys, ordering, timersets, watermarks
from tasuki_controller.core.records import ALWAYS
from tasuki_controller.core.store import Store
from tasuki_host.agenda import Agenda
from tasuki_host.recording import Recording
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_testkit.simulator.timed import plan


def times(has):
    return lambda scenario: has(plan.choose(scenario)[1])


has_wall_timers = times(lambda plan: not plan.exact)
is_exact = times(lambda plan: plan.exact)
has_stages = times(lambda plan: plan.exact and len(plan.lateness_ms) > 1)


def test_firing_a_cancelled_timer_is_caught(monkeypatch, assert_caught):
    def all_but_cancel(self, position, name, kind, *rest):
        if kind != pb.TIMER_KIND_CANCEL:
            set_timer(self, position, name, kind, *rest)

    set_timer = Recording.set_timer
    monkeypatch.setattr(Recording, "set_timer", all_but_cancel)
    assert_caught("only a pending timer fires", workload="time")


def test_a_wall_timer_that_overtakes_inputs_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(clocks, "has_arrived", lambda node, intake: True)
    assert_caught("after the inputs accepted before it came due", has_wall_timers, workload="time")


def test_releasing_values_before_the_wave_has_passed_is_caught(monkeypatch, assert_caught):
    def arrive_at_once(world, node):
        if node.arrived_root < node.relay.counters.next_root:
            ordering._arrived(world, node, node.relay.counters.next_root)

    monkeypatch.setattr(ordering, "keep_moving", arrive_at_once)
    assert_caught("depends on the accepted order alone", has_stages, workload="time")


def test_forgetting_the_watermark_at_a_restart_is_caught(monkeypatch, assert_caught):
    def load_and_forget(*arguments):
        node = load(*arguments)
        if not node.counters.backlog:
            node.counters.watermark_ms = ALWAYS
        return node

    load = graphs._load_stage
    monkeypatch.setattr(graphs, "_load_stage", load_and_forget)
    assert_caught("accepted order", lambda each: is_exact(each) and "controller crash" in each.faults, workload="time")


def test_a_horizon_that_ignores_waiting_inputs_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(firings, "_horizon", lambda node, cell, run, count: node.event.now_ms)
    assert_caught("a Cell's order depends", is_exact, workload="time")


def test_firing_past_a_timer_that_was_left_out_is_caught(monkeypatch, assert_caught):
    def start_with_no_last(self, *arguments):
        start(self, *arguments)
        self._last = None

    start = Agenda.__init__
    monkeypatch.setattr(Agenda, "__init__", start_with_no_last)
    assert_caught(
        "a Cell's order depends", lambda each: is_exact(each) and each.tuning.work_inputs == 1, workload="time"
    )


def test_a_drain_that_ignores_timers_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(clocks, "has_fired_through", lambda node, watermark_ms: True)
    assert_caught("a drain waits", times(lambda plan: plan.exact and len(plan.lateness_ms) == 1), workload="time")


def test_an_orphan_payload_is_caught(monkeypatch, assert_caught):
    delete = Store.delete
    monkeypatch.setattr(Store, "delete", lambda self, key: key.startswith(keys.TIMER_PAYLOAD) or delete(self, key))
    assert_caught("belongs to a timer", workload="time")


def test_keeping_all_history_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(watermarks, "trim_history", lambda world, node, root: None)
    assert_caught("history is trimmed", has_stages, workload="time")


def test_a_redriven_firing_with_a_new_idempotency_key_is_caught(monkeypatch, assert_caught):
    def under_another_origin(*arguments):
        body, tag = as_input(*arguments)
        return body, replace(tag, origin=f"{tag.origin}-again")

    as_input = firings.as_input
    monkeypatch.setattr(firings, "as_input", under_another_origin)
    assert_caught("an idempotency key is the same", has_wall_timers, workload="time")


def test_losing_timers_whose_set_is_large_is_caught(monkeypatch, assert_caught):
    store = timersets.store
    monkeypatch.setattr(timersets, "store", lambda *rest: store(*rest[:-1], dict(list(rest[-1].items())[:5])))
    assert_caught(where=times(lambda plan: plan.timer_names > 5 and plan.max_timers > 5), workload="time")
