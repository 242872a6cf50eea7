from tasuki_controller.core.tuning import Tuning


def test_small_work_gathers_at_a_busy_host_until_it_answers(bench):
    host, client = bench.host(), bench.session()
    for key in "wxyz":
        client.send(key)
    first, _ = host.work()
    host.finish(first)
    assert [list(work.keys) for work in host.work()] == [["y", "z"]]


def test_small_work_is_not_starved_by_a_node_with_a_backlog(bench):
    bench.restart(work_inputs=2)
    hello = bench.hello()
    hello.relays.add().CopyFrom(hello.relays[0])
    hello.relays[1].name = "quiet"
    host, client = bench.host(hello), bench.session()
    for number in range(Tuning().gather_ms + 3):
        if number == 2:
            client.send("small", relay="quiet")
        client.send(f"{number}a", f"{number}b")
        bench.now_ms += 1
        bench.turn()
    assert "small" in [key for work in host.work() for key in work.keys]
