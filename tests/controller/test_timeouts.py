from tasuki_proto.v1 import host_pb2 as pb


def call_slow(host, work, key):
    running = pb.Stop(kind=pb.STOP_KIND_RUNNING)
    result = pb.Result(lease=work.lease, keys=[key], change_seqs=[0], counts=[0], stops=[running])
    host.say(pb.AttachRequest(results=[result]))


def test_a_late_result_is_fenced_while_its_lease_mates_commit(bench):
    host = bench.host(timeout_seconds=1, retry_attempts=1)
    bench.session().send("late", "prompt")
    [work] = host.work()
    call_slow(host, work, "late")
    bench.wait(seconds=1)
    host.finish(work, ports=["out", "out"])
    assert bench.output() == ["prompt"]
    assert bench.nodes()["a"].dead_letters == 1


def test_a_late_result_is_fenced_when_its_host_has_the_cell_again_under_a_newer_lease(bench):
    host = bench.host(timeout_seconds=1, retry_attempts=2, retry_initial_seconds=0)
    bench.session().send("late", "prompt")
    [first] = host.work()
    call_slow(host, first, "late")
    bench.wait(seconds=1)
    [second] = host.work()
    host.finish(first, values=[b'{"key":"fenced"}', b'{"key":"prompt"}'])
    assert bench.output() == ["prompt"]
    host.finish(second)
    assert bench.output() == ["prompt", "late"]


def test_a_lowered_timeout_does_not_wait_behind_an_older_slow_run(bench):
    old, client = bench.host(timeout_seconds=300), bench.session()
    client.send("patient")
    call_slow(old, *old.work(), "patient")
    old.say(pb.AttachRequest(drain=True))

    new = bench.host(timeout_seconds=1, retry_attempts=1)
    client.send("hung")
    call_slow(new, *new.work(), "hung")
    bench.wait(seconds=1)
    assert bench.nodes()["a"].dead_letters == 1
