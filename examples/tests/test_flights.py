"""Plain `def` tests, with the blocking harness."""

import pytest

from flights import Flight, app
from tasuki import TasukiError


def test_each_airport_has_its_own_mean(sync_harness):
    h = sync_harness(app)
    h.send_many("flights", [Flight("HND", 10), Flight("KIX", 99)])
    assert h.call("flights", Flight("HND", 5)) == [{"origin": "HND", "flights": 2, "minutes": 15, "mean": 7.5}]


def test_a_flight_that_is_sent_again_after_a_crash_counts_once(sync_harness):
    h = sync_harness(app)
    h.send("flights", Flight("HND", 10), id="NH1")
    h.crash()
    h.send("flights", Flight("HND", 10), id="NH1")
    h.drain("flights")
    assert h.state("flights", "delays", "HND") == {"flights": 1, "minutes": 10}


def test_a_bad_row_is_a_dead_letter(sync_harness):
    h = sync_harness(app)
    with pytest.raises(TasukiError, match="delay"):
        h.call("flights", {"origin": "HND", "delay": "late"})
    assert [letter.code for letter in h.dead_letters("flights")] == ["input.invalid"]
