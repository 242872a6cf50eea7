"""Each test breaks sagas in one way, and the simulator must notice."""

import pytest

from tasuki_controller.core import keys
from tasuki_controller.core.run_records import RunStatus, StepKind
from tasuki_controller.core.runs import ledger, notes, progress, unwinding, values, withdrawal
from tasuki_controller.core.store import Store
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_testkit.simulator.history import Violation
from tasuki_testkit.simulator.sagas import crash_points, plan

BRANCHES = "branches, with a stage in doubt"


def sagas(has):
    return lambda scenario: has(*plan.choose(scenario))


def assert_swept_up(promise, case="unwinds"):
    with pytest.raises(Violation, match=promise):
        crash_points.sweep(case)


def change_plan(monkeypatch, change):
    usual = unwinding.plan
    monkeypatch.setattr(unwinding, "plan", lambda run: change(usual(run)))


def after_loading(monkeypatch, damage):
    def load(*arguments):
        run = usual(*arguments)
        if run.record.ended_ms is None:
            damage(run)
        return run

    usual = ledger._load
    monkeypatch.setattr(ledger, "_load", load)


def test_compensating_in_completion_order_is_caught(monkeypatch):
    change_plan(monkeypatch, lambda undos: undos[::-1])
    assert_swept_up("reverse of completion order")


def test_reconciling_last_is_caught(monkeypatch):
    change_plan(monkeypatch, lambda undos: sorted(undos, key=lambda undo: undo.hook == pb.HOOK_RECONCILE))
    assert_swept_up("reconciles come first", BRANCHES)


def test_compensating_one_cell_of_a_stage_is_caught(monkeypatch):
    change_plan(monkeypatch, lambda undos: list({undo.steps[0].node: undo for undo in undos}.values()))
    assert_swept_up("each Cell is undone once")


def test_a_hook_that_commits_again_after_a_crash_is_caught(monkeypatch):
    def forget_the_last_hook(run):
        run.record.undone = max(0, run.record.undone - 1)

    after_loading(monkeypatch, forget_the_last_hook)
    assert_swept_up("each hook commits once")


def test_empty_outputs_after_a_crash_are_caught(monkeypatch):
    def next_hook(world, run):
        call = usual(world, run)
        if call and run in reloaded:
            return call[0], call[1].partition(b'"outputs"')[0] + b'"outputs":[]}', call[2]
        return call

    usual, reloaded = unwinding.next_hook, []
    after_loading(monkeypatch, reloaded.append)
    monkeypatch.setattr(unwinding, "next_hook", next_hook)
    assert_swept_up("a hook gets what its Cell committed")


def test_two_hooks_at_once_are_caught(monkeypatch):
    def unwind(world, run):
        record = run.record
        if record.hooked or record.undone or any(stage.open for stage in record.stages.values()):
            if record.undone != 1:
                usual(world, run)
            ledger.save(world, run)
            return
        for record.undone in 0, 1:
            record.hooked = False
            usual(world, run)
        record.undone = 0
        ledger.save(world, run)

    usual = progress._unwind
    monkeypatch.setattr(progress, "_unwind", unwind)
    assert_swept_up("one at a time")


def test_reconciling_under_a_new_idempotency_key_is_caught(monkeypatch):
    def next_hook(world, run):
        if call := usual(world, run):
            call[2].origin += "x"
        return call

    usual = unwinding.next_hook
    monkeypatch.setattr(unwinding, "next_hook", next_hook)
    assert_swept_up("share an idempotency key", BRANCHES)


def test_forgetting_what_is_in_doubt_is_caught(monkeypatch):
    usual = notes.failed
    monkeypatch.setattr(notes, "failed", lambda world, node, tag, failure, origin="": usual(world, node, tag, failure))
    assert_swept_up("commits or is in doubt", BRANCHES)


def test_releasing_values_in_the_order_they_settled_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(values, "settled", lambda run, stage: run.ran.get(stage, []))
    assert_caught("takes what was released", workload="sagas")


def test_withdrawing_an_input_that_is_being_retried_is_caught(monkeypatch, assert_caught):
    def take(node, cell, wanted):
        setback, cell.setback = cell.setback, None
        taken = usual(node, cell, wanted)
        cell.setback = setback
        return taken

    usual = withdrawal._take
    monkeypatch.setattr(withdrawal, "_take", take)
    retries = sagas(lambda scenario, plan: plan.cancels > 0.3 and scenario.troubles.get("flaky", 0) > 0.3)
    assert_caught("commits or is in doubt", retries, workload="sagas")


def test_withdrawing_an_input_whose_lease_was_lost_is_caught(monkeypatch, assert_caught):
    def withdraw(world, runs):
        for node in world.nodes():
            node.unsure_seq = 0
        usual(world, runs)

    usual = withdrawal.withdraw
    monkeypatch.setattr(withdrawal, "withdraw", withdraw)
    crashes = sagas(lambda scenario, plan: plan.cancels > 0.3 and "controller crash" in scenario.faults)
    assert_caught("commits or is in doubt", crashes, workload="sagas")


def test_outputs_from_a_run_that_is_undone_are_caught(monkeypatch):
    def end(world, run, status):
        if status == RunStatus.COMPENSATED:
            step = next(step for step in run.steps if step.kind == StepKind.RAN)
            progress.outputs.append(world, run.relay.outputs["out"], step.values[1:], [])
        usual(world, run, status)

    usual = progress._end
    monkeypatch.setattr(progress, "_end", end)
    assert_swept_up("outputs have the values of completed runs")


def test_sweeping_a_cell_that_a_run_may_have_to_undo_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(notes, "is_pinned", lambda world, node, cell: False)
    lingers = sagas(lambda s, plan: plan.neglect_ms > 1000 and any(node.idle_seconds for node in s.nodes.values()))
    assert_caught("is not idle", lingers, workload="sagas")


def test_leaving_pins_behind_is_caught(monkeypatch):
    usual = Store.delete
    monkeypatch.setattr(Store, "delete", lambda self, key: key.startswith(keys.PIN) or usual(self, key))
    assert_swept_up("belongs to a run|keeps nothing", "completes")


def test_a_drain_that_ignores_runs_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(ledger, "moving", lambda relay: 0)
    assert_caught("a drain waits", workload="sagas")
