"""What is still there after a process dies, and where work goes as hosts come and go."""


def test_inputs_acknowledged_with_no_host_survive_a_kill(jobs):
    jobs.start().kill9()
    jobs.client.send_many("def", [{"key": f"k{n % 10}"} for n in range(5000)])
    jobs.client.send("def", {"key": "last"})
    jobs.restart_controller()
    jobs.start_host()
    assert jobs.totals("def") == {f"k{n}": 500 for n in range(10)} | {"last": 1}


def test_attempts_are_counted_across_a_controller_kill(jobs):
    jobs.start(attempts=3)
    jobs.client.send("def", {"key": "a", "do": "raise"})
    jobs.wait_for("start", count=3)
    jobs.restart_controller()
    jobs.wait_for("start", count=4)
    jobs.open()

    [letter] = jobs.dead_letters("def")
    assert (letter.code, letter.attempts) == ("handler.failed", 3)
    assert [note.attempt for note in jobs.notes("start")] == [1, 2, 3, 3]
    assert len({note.id for note in jobs.notes("start")}) == 1


def test_state_is_restored_on_a_new_host(jobs):
    first = jobs.start()
    jobs.client.send_many("def", [{"key": f"k{n % 3}", "amount": n} for n in range(3000)])
    totals = jobs.totals("def")
    assert totals == {f"k{n}": sum(range(n, 3000, 3)) for n in range(3)}
    first.kill9()
    jobs.start_host()
    assert jobs.call("def", "k0").total == totals["k0"] + 1
    assert jobs.totals("def") == totals | {"k0": totals["k0"] + 1}


def test_work_spreads_over_hosts_as_they_come_and_go(jobs):
    rounds = 0

    def busy_hosts():
        nonlocal rounds
        jobs.client.send_many("def", [{"key": f"k{n}"} for n in range(100)])
        outputs = jobs.outputs("def")[100 * rounds :]
        rounds += 1
        assert [output.total for output in outputs] == [rounds] * 100
        return {output.pid for output in outputs}

    first = jobs.start()
    assert busy_hosts() == {first.pid}
    second, third = jobs.start_host(), jobs.start_host()
    assert busy_hosts() == {first.pid, second.pid, third.pid}
    first.terminate()
    first.wait()
    assert busy_hosts() == {second.pid, third.pid}
    second.kill9()
    assert busy_hosts() == {third.pid}
