"""Attempts that run past `timeout_seconds`."""

from support.jobs import both_kinds


def test_a_timed_out_def_is_fenced_and_told_and_its_state_is_discarded(jobs):
    jobs.start(timeout_seconds=1)
    answer = jobs.call("def", "a", do="wait", once=True)
    assert (answer.total, answer.attempt) == (1, 2)

    jobs.open()
    assert [note.attempt for note in jobs.wait_for("cancelled")] == [1]
    assert jobs.call("def", "a").total == 2
    assert [output.total for output in jobs.outputs("def")] == [1, 2]


def test_a_timed_out_async_def_is_cancelled(jobs):
    jobs.start(timeout_seconds=1)
    answer = jobs.call("async", "a", do="wait", once=True)
    assert (answer.total, answer.attempt) == (1, 2)
    assert [note.attempt for note in jobs.wait_for("cancelled")] == [1]


@both_kinds
def test_an_input_that_always_times_out_becomes_a_dead_letter_and_the_cell_goes_on(jobs, relay):
    jobs.start(timeout_seconds=0.5, attempts=2)
    jobs.client.send_many(relay, [{"key": "a"}, {"key": "a", "do": "wait"}, {"key": "a"}])
    [letter] = jobs.dead_letters(relay)
    assert (letter.code, letter.attempts) == ("handler.timeout", 2)
    assert jobs.totals(relay) == {"a": 2}


def test_a_handler_that_blocks_the_loop_past_its_timeout_spends_an_attempt_and_restarts_the_host(jobs):
    host = jobs.start(timeout_seconds=0.5)
    answer = jobs.call("async", "a", do="block", once=True)
    assert (answer.total, answer.attempt) == (1, 2)
    assert "restarting, because a handler holds the event loop" in host.log


def test_a_host_with_too_many_hung_attempts_restarts_itself(jobs):
    host = jobs.start("--max-hung", 3, timeout_seconds=0.5)
    jobs.client.send_many("def", [{"key": key, "do": "wait", "once": True} for key in "abc"])
    host.wait_for_log("(?s)restarting, because 3 timed-out attempts never returned.*is attached")
    assert jobs.totals("def") == {"a": 1, "b": 1, "c": 1}
    host.terminate()
    assert host.wait(30) == 0


def test_a_host_whose_threads_all_hang_on_lost_leases_restarts_itself(jobs, proxy):
    host = jobs.start("--threads", 1, "--grace-seconds", 0, address=proxy.address, timeout_seconds=2)
    jobs.client.send("def", {"key": "a", "do": "wait", "once": True})
    jobs.wait_for("start")
    proxy.reset()
    host.wait_for_log("(?s)restarting.*is attached")
    jobs.open()
    assert jobs.totals("def") == {"a": 1}


def test_attempts_that_only_lost_their_stream_do_not_count_as_hung(jobs, proxy):
    host = jobs.start("--max-hung", 3, address=proxy.address, timeout_seconds=0.5, attempts=1)
    jobs.client.send_many("slow", [{"key": key, "do": "block"} for key in "ab"])
    jobs.wait_for("start", count=2)
    proxy.reset()
    jobs.wait_for("start", count=4)
    jobs.client.send("def", {"key": "c", "do": "wait"})
    assert len(jobs.dead_letters("def")) == 1
    jobs.open()
    assert jobs.totals("slow") == {"a": 1, "b": 1}
    assert "draining" not in host.log
