from tasuki_proto.v1 import client_pb2, host_pb2, topology_pb2


def test_every_problem_is_reported_at_once_and_nothing_is_deployed(bench):
    hello = bench.hello("ab", mailbox_capacity=0)
    hello.relays[0].nodes[0].after.add(node="b", port="out")
    hello.relays.append(hello.relays[0])
    error = bench.ask(host_pb2.AttachRequest(hello=hello))
    for code in "topology.invalid_setting", "topology.cycle", "topology.duplicate_relay":
        assert code in error.message
    assert bench.read().code == "relay.not_found"


def test_a_changed_graph_is_refused_while_a_host_serves_the_old_one(bench):
    old = bench.host(nodes="a")
    assert bench.host(nodes="ab").error == "topology.conflict"
    old.leave()
    assert bench.host(nodes="ab").error is None
    assert list(bench.nodes()) == ["a", "b"]


def test_a_higher_version_replaces_a_served_graph_and_a_lower_one_never_does(bench):
    bench.host(nodes="a", version=1)
    bench.host(nodes="ab", version=2).leave()
    assert bench.host(nodes="ac", version=1).error is None
    bench.restart()
    assert list(bench.nodes()) == ["a", "b"]


def test_a_node_that_holds_data_cannot_be_removed_rekeyed_or_given_another_codec(bench):
    host = bench.host(nodes="ab")
    bench.session().send("x")
    host.finish_all()
    host.leave()
    assert bench.host(nodes="a").error == "topology.node_has_data"
    assert bench.host(nodes="ab", key_by=["other"]).error == "topology.key_rule_changed"
    assert bench.host(nodes="ab", state_codec="other").error == "topology.codec_changed"
    assert [node.cells for node in bench.nodes().values()] == [1, 1]


def finish_without_changes(host):
    while works := host.work():
        for work in works:
            host.finish(work, changes=[], change_ends=[0] * len(work.bodies))


def test_a_node_without_data_can_be_removed_or_rekeyed(bench):
    host = bench.host(nodes="ab", state_codec="")
    bench.session().send("x")
    finish_without_changes(host)
    host.leave()
    assert bench.host(nodes="a", key_by=[], state_codec="").error is None
    bench.restart()

    host = bench.host(nodes="a", key_by=[], state_codec="")
    bench.session().send("y", "z")
    finish_without_changes(host)
    assert bench.output() == ["x", "y", "z"]
    assert bench.ask(client_pb2.ReadCellsRequest(relay="relay", node="a")).keys == [""]


def test_a_remote_node_keeps_its_input_until_a_host_offers_the_tasklet(bench):
    local = bench.host(nodes="aB")
    bench.session().send("x")
    local.finish_all()
    assert (bench.nodes()["b"].hosts, bench.nodes()["b"].backlog) == (0, 1)

    bench.host(host_pb2.Hello(tasklets=[topology_pb2.Tasklet(name="b", state_codec="other")])).finish_all()
    assert bench.output() == ["x"]


def test_a_host_with_an_outdated_key_rule_gets_no_work(bench):
    old, new = bench.host(key_by=[]), bench.host()
    bench.session().send(*"abcdefgh")
    assert old.work() == []
    new.finish_all()
    assert bench.output() == list("abcdefgh")


def test_a_node_goes_back_to_an_earlier_codec_only_if_the_later_one_stored_nothing(bench):
    first = bench.host(nodes="a")
    bench.host(nodes="a", state_codec="other").leave()
    bench.session().send("x")
    [work] = first.work()

    second = bench.host(nodes="a", state_codec="other")
    first.finish(work)
    second.finish_all()
    second.leave()
    bench.session().send("x")
    assert first.work() == [] and bench.nodes()["a"].cells == 1


def test_a_join_that_cannot_take_its_input_is_refused_in_any_language(bench):
    hello = bench.hello("abc")
    hello.relays[0].steps = True
    hello.relays[0].nodes[2].after.add(node="a", port="out")
    assert "a stage after several runs once" in bench.ask(host_pb2.AttachRequest(hello=hello)).message
