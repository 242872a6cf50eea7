"""Each test breaks tasks in one way, and the simulator must notice."""

import pytest

from tasuki import RunningTask
from tasuki_controller.core import feeding, keys, schedules
from tasuki_controller.core.store import Store
from tasuki_controller.core.task_records import Status
from tasuki_controller.core.tasks import (
    conversations,
    cycles,
    ledger,
    lifecycle,
    parking,
    reservations,
    reserving,
    retention,
    signals,
    turns,
)
from tasuki_testkit.simulator.tasks import audits, plan


@pytest.fixture
def caught(assert_caught):
    def caught(promise, *habits, where=lambda scenario, plan: True):
        def fits(base):
            scenario, chosen = plan.choose(base)
            return all(habit in chosen.habits for habit in habits) and where(scenario, chosen)

        assert_caught(promise, fits, workload="tasks")

    return caught


@pytest.fixture
def unaudited(monkeypatch):
    """The audits of the store would notice first."""
    monkeypatch.setattr(audits, "tasks_are_whole", lambda data, world: None)


def crashes(scenario, plan):
    return "controller crash" in scenario.faults and scenario.fault_count > 6


def expires(scenario, plan):
    return all(kind.retention_seconds == 0 for kind in plan.kinds.values())


def test_an_abort_that_changes_an_outcome_is_caught(wrap, caught):
    def mark(usual, world, task, level):
        if task.record.ending:
            task.record.ending.status = Status.ABORTED
            world.touched_tasks[task] = None
        usual(world, task, level)

    wrap(lifecycle, "mark", mark)
    caught("one outcome", "abort", "client aborts")


def test_ending_over_live_children_is_caught(wrap, caught, unaudited):
    def decide(usual, world, task, *arguments, **named):
        usual(world, task, *arguments, **named)
        if task.record.status == Status.COMPLETING == task.record.ending.status - 1:
            lifecycle._end(world, task, task.record.ending, ledger.owner_of(world, task))

    wrap(lifecycle, "decide", decide)
    caught("nothing is live under a terminal task", where=lambda scenario, plan: plan.keeps_all)


def test_an_abort_handler_that_runs_over_live_children_after_a_crash_is_caught(wrap, caught):
    def place(usual, world, task):
        live, task.record.live_children = task.record.live_children, 0
        placed = usual(world, task)
        task.record.live_children = live
        return placed

    wrap(reserving, "_place", place)
    caught("an abort handler runs once all", "provoke", where=crashes)


def test_forgetting_chores_is_caught(monkeypatch, caught):
    monkeypatch.setattr(lifecycle, "defer", lambda world, task, at_ms: None)
    caught("marks reach", "provoke", where=lambda scenario, plan: scenario.tuning.work_inputs == 1)


def test_going_back_to_an_earlier_checkpoint_is_caught(wrap, caught):
    first = {}

    def grant(usual, world, post, task):
        record = task.record
        stored = record.checkpoint
        if stored and record.step and not (record.abort or (world, record.number, 2) in first):
            record.checkpoint = first.setdefault((world, record.number), stored)
            if record.checkpoint != stored:
                first[world, record.number, 2] = True
        reservation = usual(world, post, task)
        record.checkpoint = stored
        return reservation

    wrap(reservations, "grant", grant)
    caught("no committed phase is entered again")


def test_doubled_entries_are_caught(wrap, caught):
    wrap(conversations, "append", lambda usual, world, to, entries, id: usual(world, to, entries * (1 + bool(id)), id))
    caught("each entry is added once", "entries")


@pytest.mark.parametrize("times", [0, 2])
def test_a_lost_or_doubled_input_from_a_task_is_caught(wrap, caught, times):
    def send(usual, world, relay, body, run_id="", *rest, **named):
        for _ in range(1 if run_id else times):
            usual(world, relay, body, run_id, *rest, **named)

    wrap(feeding, "send", send)
    caught("each bridged input is applied once", "bridge")


def test_ignoring_conflicts_is_caught(monkeypatch, caught):
    monkeypatch.setattr(turns, "conflicts", lambda world, reservation, effects: False)
    caught("serializable", "state", where=lambda scenario, plan: plan.named == 1)


def test_ignoring_dedupe_ids_is_caught(wrap, caught):
    wrap(signals, "send", lambda usual, world, task, name, payload, dedupe_id: usual(world, task, name, payload, ""))
    caught("a dedupe id is used once", "signal")


def test_dropping_an_early_signal_is_caught(wrap, caught):
    def send(usual, world, task, name, *rest):
        return not signals._awaits(world, task, name) or usual(world, task, name, *rest)

    wrap(signals, "send", send)
    caught("no signal is lost", "signal")


def test_a_signal_that_wins_along_with_its_timeout_is_caught(wrap, caught):
    def wake(usual, world, task, *rest):
        wait = task.record.wait
        wait.timed_out = wait.until_ms == world.now_ms
        usual(world, task, *rest)

    wrap(signals, "_wake", wake)
    caught("exactly one of a signal and its timeout", "signal")


def test_a_sleep_that_is_a_millisecond_short_is_caught(wrap, caught):
    def park(usual, world, task, kind, spec, on):
        if spec.after_ms:
            spec.after_ms -= 1
        usual(world, task, kind, spec, on)

    wrap(parking, "park", park)
    caught("never short")


def test_results_that_grow_after_the_waking_are_caught(wrap, caught):
    def results(usual, world, task):
        if (wait := task.record.wait) and wait.woken:
            wait.woken, world.touched_tasks[task] = world.token(), None
        return usual(world, task)

    wrap(parking, "results", results)
    caught("results have the tasks that had ended")


def test_forgetting_what_woke_a_task_on_a_later_attempt_is_caught(wrap, caught):
    def end(usual, world, reservation):
        if wait := reservation.task.record.wait:
            wait.timed_out, world.touched_tasks[reservation.task] = False, None
        usual(world, reservation)

    wrap(reservations, "end", end)
    caught("what woke a task is the same", where=lambda scenario, plan: "host crash" in scenario.faults)


@pytest.mark.parametrize(("part", "promise"), [("lease", "share an idempotency key"), ("store_id", "steps differ")])
def test_a_wrong_idempotency_key_is_caught(monkeypatch, caught, part, promise):
    monkeypatch.setattr(RunningTask, "_key", lambda self, step: f"{getattr(self._holder, part)}-{step}")
    caught(promise, where=lambda scenario, plan: "flaky" in scenario.troubles and "client aborts" not in plan.habits)


def test_passing_max_running_is_caught(wrap, caught):
    def dispatch(usual, world, kind):
        running, kind.running = kind.running, 0
        usual(world, kind)
        kind.running += running

    wrap(reserving, "dispatch", dispatch)
    caught("max_running holds", where=lambda scenario, plan: plan.kinds["alpha"].max_running)


def test_allowing_cycles_is_caught(monkeypatch, caught):
    monkeypatch.setattr(cycles, "would_close", lambda world, waiter, targets: False)
    caught("a healed system finishes", "cycle")


def test_a_lost_tick_is_caught(monkeypatch, caught):
    monkeypatch.setattr(schedules, "_fire", lambda world, spec, id: None)
    caught("each tick starts a task", where=lambda scenario, plan: plan.has_schedule)


def test_expiring_what_is_needed_is_caught(wrap, caught):
    wrap(retention, "_is_needed", lambda usual, world, task: task.record.owner_wait is not None and usual(world, task))
    caught("nothing that is needed expires", where=expires)


def test_leaving_parts_behind_is_caught(wrap, caught):
    wrap(Store, "purge", lambda usual, store, found, many: found[0][:1] == keys.TASK_PART or usual(store, found, many))
    caught("every part belongs", where=expires)


def test_leaking_credit_is_caught(wrap, caught):
    def end(usual, world, reservation):
        reservation.post.bytes -= 1
        usual(world, reservation)

    wrap(reservations, "end", end)
    caught("credit matches the reservations")
