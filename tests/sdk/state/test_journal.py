import contextlib
import threading
from decimal import Decimal

import pytest

from tasuki.state import Journal, State, change


class Ledger(State):
    total: int = 0
    notes: list[str] = []
    sizes: dict[int, int] = {}
    prices: set[Decimal] = {Decimal("1.00")}

    @change
    def added(self, amount: int, /, *, note: str = "none") -> None:
        self.total += amount
        self.notes.append(note)
        if amount < 0:
            raise ValueError("negative")

    @change
    def added_all(self, amounts: list[int]) -> None:
        while amounts:
            with contextlib.suppress(ValueError):
                self.added(amounts.pop())

    @change
    def toggled(self, keys: list[int]) -> None:
        for key in keys:
            if self.sizes.pop(key, None) is None:
                self.sizes[key] = key

    @change
    def withdrawn(self, price: Decimal) -> None:
        self.prices.remove(price)


def test_a_change_logs_one_line_with_its_arguments_by_name(running):
    journal = running(Ledger)
    journal.state.added(3)
    assert journal.log == [b'{"@":"added","amount":3,"note":"none"}\n']


def test_a_change_outside_a_run_is_refused(refused):
    with refused("state.mutated", "Ledger.added"):
        Journal(Ledger()).state.added(1)


def test_a_body_that_raises_is_undone_and_not_logged(running, restored):
    journal = running(Ledger)
    journal.state.added(1)
    with pytest.raises(ValueError, match="negative"):
        journal.state.added(-1)
    assert not journal.broken
    assert restored(journal) == Ledger(total=1, notes=["none"])


def test_nested_changes_log_only_the_outer_one(running, restored):
    journal, amounts = running(Ledger), [1, -5, 2]
    journal.state.added_all(amounts)
    assert (len(journal.log), amounts, restored(journal).total) == (1, [1, -5, 2], 3)


def test_rollback_goes_back_to_where_undo_was_cleared(running):
    journal = running(Ledger)
    undo = journal.undo
    journal.state.added(1)
    undo.clear()
    journal.state.added(2)
    assert journal.rollback()
    assert journal.state == Ledger(total=1, notes=["none"])
    assert journal.undo is undo and not undo


@pytest.mark.parametrize("size", [5, 500])
def test_rollback_restores_the_order_of_a_dict(running, size):
    journal = running(Ledger)
    journal.state.toggled(list(range(size)))
    for keys in ([2, 0, 2, 999], [1, 3], [4, 0, 0]):
        journal.undo.clear()
        before = journal.to_json()
        journal.state.toggled(keys)
        assert journal.rollback()
        assert journal.to_json() == before
        journal.state.toggled(keys)


def test_rollback_restores_the_member_that_was_there_not_an_equal_one(running):
    journal = running(Ledger)
    journal.state.withdrawn(Decimal(1))
    journal.rollback()
    assert str(*journal.state.prices) == "1.00"


def test_fold_leaves_nothing_to_undo():
    journal = Journal(Ledger())
    assert journal.fold(b"") == 0
    assert journal.fold(b'{"@":"added","amount":3}\n' * 2) == 2
    assert (journal.state, journal.undo) == (Ledger(total=6, notes=["none", "none"]), [])


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (b'{"@":"gone"}', ["gone"]),
        (b'{"@":"added"}', ["added", "amount"]),
        (b'{"@":"added","amount":"3"}', ["added", "amount"]),
        (b'{"@":"added","amount":3,"old":1}', ["added", "old"]),
        (b'{"@":"added_all","amounts":["x"]}', ["added_all", "amounts"]),
        (b'{"@":"added","amount":-1}', ["added", "negative"]),
        (b'{"@":"add', ["not the record"]),
    ],
)
def test_a_record_that_no_longer_fits_is_unreadable(refused, record, words):
    with refused("state.unreadable", *words):
        Journal(Ledger()).fold(b'{"@":"added","amount":1}\n' + record + b"\n")


def test_a_fold_that_stops_midway_breaks_the_journal(refused):
    journal = Journal(Ledger())
    with refused("state.unreadable"):
        journal.fold(b'{"@":"added","amount":-1}\n')
    assert journal.broken
    assert not journal.rollback()


def test_a_change_in_one_thread_opens_no_other_state(running, refused):
    inside, done = threading.Event(), threading.Event()

    class Slow(State):
        total: int = 0

        @change
        def waited(self) -> None:
            inside.set()
            done.wait()

    thread = threading.Thread(target=running(Slow).state.waited)
    thread.start()
    try:
        inside.wait()
        with refused("state.mutated"):
            running(Slow).state.total = 1
    finally:
        done.set()
        thread.join()
