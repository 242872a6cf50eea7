from collections import Counter

from tasuki_proto.v1 import host_pb2 as pb


def owners(bench):
    return [seat.host.peer for seat in bench.core.world.relay("relay").node("a").owners]


def assert_even(bench, hosts):
    shares = Counter(owners(bench))
    assert shares.keys() == {host.number for host in hosts}
    assert max(shares.values()) - min(shares.values()) <= 1


def test_slots_stay_even_and_move_only_to_a_host_that_joins(bench):
    hosts = [bench.host()]
    for _ in range(8):
        before = owners(bench)
        hosts.append(bench.host())
        assert_even(bench, hosts)
        assert {new for old, new in zip(before, owners(bench), strict=True) if old != new} == {hosts[-1].number}


def test_slots_stay_even_and_move_only_from_a_host_that_leaves(bench):
    hosts = [bench.host() for _ in range(9)]
    while len(hosts) > 1:
        before, leaver = owners(bench), hosts.pop(len(hosts) // 2)
        leaver.leave()
        assert_even(bench, hosts)
        assert {old for old, new in zip(before, owners(bench), strict=True) if old != new} == {leaver.number}


def test_cells_that_one_host_cannot_restore_go_to_another(bench):
    unfit, fit = bench.host(), bench.host()
    bench.session().send(*"abcdefgh")
    unfit.stop(*unfit.work(), pb.STOP_KIND_BLOCKED)
    assert bench.nodes()["a"].parked_cells == 0

    fit.finish_all()
    assert sorted(bench.output()) == list("abcdefgh")


def test_a_host_cannot_block_a_cell_that_has_moved_to_another(bench):
    unfit = bench.host()
    bench.session().send("x")
    [work] = unfit.work()
    unfit.say(pb.AttachRequest(drain=True))
    fit = bench.host()
    unfit.stop(work, pb.STOP_KIND_BLOCKED)
    fit.finish_all()
    assert bench.output() == ["x"]
