"""Each test breaks the system in one way, and the simulator must notice."""

from itertools import count

import pytest

from tasuki.state import Journal
from tasuki_controller.commit import GroupCommit
from tasuki_controller.core import calls, dedupe, drains, inbox, isolation, keys, leases, sessions
from tasuki_controller.core.store import Store
from tasuki_host.tape import Tape
from tasuki_testkit.simulator import controller


def controller_crashes(scenario):
    return "controller crash" in scenario.faults


@pytest.fixture
def early_acknowledgement(monkeypatch):
    add = GroupCommit.add

    def add_without_waiting(self, turn):
        effects = turn.effects[:]
        turn.effects.clear()
        return add(self, turn) + effects

    monkeypatch.setattr(GroupCommit, "add", add_without_waiting)


def test_acknowledging_before_the_sync_is_caught_at_once(early_acknowledgement, assert_caught):
    assert_caught("nothing is visible before its cause is on disk")


def test_acknowledging_before_the_sync_is_also_caught_by_what_a_crash_loses(
    early_acknowledgement, monkeypatch, assert_caught
):
    monkeypatch.setattr(controller, "require", lambda *_: None)
    assert_caught(where=controller_crashes)


def test_skipping_the_lease_check_is_caught(monkeypatch, assert_caught):
    def anyone_holds(host, token, cell_keys):
        """Takes a result for a Cell under whichever lease the Cell is in now."""
        for lease in host.leases.values():
            cells = [lease.seat.node.cells.get(key) for key in cell_keys]
            if granted[token] is lease.seat.node and all(cell and cell.lease is lease for cell in cells):
                return lease, cells
        return holders(host, token, cell_keys)

    def grant_and_remember(world, seat, runs, inputs, **options):
        lease = grant(world, seat, runs, inputs, **options)
        granted[lease.token] = seat.node
        return lease

    granted, grant, holders = {}, leases.grant, leases.holders
    monkeypatch.setattr(leases, "grant", grant_and_remember)
    monkeypatch.setattr(leases, "holders", anyone_holds)
    assert_caught(where=lambda scenario: scenario.troubles.get("hanging", 0) > 0.1)


def test_keeping_the_changes_of_a_failed_attempt_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(Journal, "rollback", lambda self: self.undo.clear() or True)
    assert_caught("a handler gets the fold of what committed")


def test_accepting_a_resend_again_is_caught(monkeypatch, assert_caught):
    def open_and_forget_tickets(*arguments):
        session = open_session(*arguments)
        session.record.last_ticket = 0
        return session

    open_session = sessions.open_session
    monkeypatch.setattr(sessions, "open_session", open_and_forget_tickets)
    assert_caught(where=controller_crashes)


def test_ignoring_ids_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(dedupe, "filter_new", lambda *arguments: [True] * len(arguments[-1]))
    assert_caught()


def test_forgetting_at_a_restart_what_was_done_is_caught(monkeypatch, assert_caught):
    def recover_without_skips(*arguments):
        box = recover(*arguments)
        box.skip.clear()
        return box

    recover = inbox.recover
    monkeypatch.setattr(inbox, "recover", recover_without_skips)
    assert_caught("the backlog is what waits", controller_crashes)


def test_forgetting_calls_at_a_restart_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(calls, "recover", lambda world: None)
    assert_caught("a call", controller_crashes)


def test_a_drain_that_waits_only_for_the_first_node_is_caught(monkeypatch, assert_caught):
    def stop_after_one(world, drain):
        if drain.mark:
            drain.visited.update(drain.relay.stages)
        move_on(world, drain)

    move_on = drains.move_on
    monkeypatch.setattr(drains, "move_on", stop_after_one)
    assert_caught("a drain waits")


def test_blaming_bystanders_for_a_death_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(isolation, "FATAL_STRIKES", 2)
    assert_caught("a dead letter is the input's own doing", lambda scenario: "killing" in scenario.troubles)


def test_an_idempotency_key_that_changes_is_caught(monkeypatch, assert_caught):
    numbers = count()
    monkeypatch.setattr(Tape, "idempotency_key", lambda self, position: str(next(numbers)))
    assert_caught("an idempotency key is the same")


def test_a_restore_that_keeps_sessions_is_caught(monkeypatch, assert_caught):
    wipe = Store.wipe
    monkeypatch.setattr(Store, "wipe", lambda store, prefix: prefix == keys.SESSION or wipe(store, prefix))
    assert_caught("a restored store may lack its inputs")
