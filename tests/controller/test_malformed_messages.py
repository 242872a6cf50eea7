import pytest

from tasuki_proto import limits
from tasuki_proto.v1 import client_pb2, host_pb2

BAD_RESULTS = {
    "a count is missing": {"counts": [1]},
    "more inputs than were sent": {"counts": [2, 0]},
    "an outdated state": {"change_seqs": [0, 7]},
    "one Cell twice": {"keys": ["x", "x"]},
    "ends that go back": {"value_ends": [3, 2]},
    "ends past the changes": {"change_ends": [1, 3]},
    "too few ports": {"ports": ["out"]},
    "a stop for no run": {"stops": [host_pb2.Stop(run=2)]},
    "a failure after the last input": {"stops": [host_pb2.Stop(run=0, kind=host_pb2.STOP_KIND_FAILED)]},
    "a rejection with effects": {"rejections": [host_pb2.Rejection(input=0)]},
    "a rejection of no input": {"rejections": [host_pb2.Rejection(input=2)]},
}
SOURCE = client_pb2.Source(name="file", position=2)
BAD_SUBMITS = {
    "no verb": {"verb": client_pb2.VERB_UNSPECIFIED},
    "no bodies": {"bodies": []},
    "too few ids": {"ids": ["one"]},
    "ticket zero": {"first_ticket": 0},
    "a ticket that overflows": {"first_ticket": 2**64 - 1},
    "tickets partly used before": {"first_ticket": 1},
    "a source on single sends": {"source": SOURCE, "ids": ["one", "two"]},
    "a source on calls": {"source": SOURCE, "verb": client_pb2.VERB_CALL},
}


@pytest.mark.parametrize("flaw", BAD_RESULTS)
def test_a_malformed_result_cuts_the_host_off_and_commits_nothing(bench, flaw):
    host = bench.host()
    bench.session().send("x", "y")
    host.finish(*host.work(), **BAD_RESULTS[flaw])
    assert host.error == "protocol.violation"
    assert bench.output() == []

    bench.host().finish_all()
    assert bench.output() == ["x", "y"]


@pytest.mark.parametrize("text", [b"", b"1,2", b"[1", b"NaN", b'"\xff"'])
@pytest.mark.parametrize("place", ["a value", "a timer's payload"])
def test_text_that_is_not_json_cuts_the_host_off_and_reaches_no_reader(bench, place, text):
    host, timer = bench.host(on_timer=True), host_pb2.Timer(kind=host_pb2.TIMER_KIND_WALL, payload=text)
    bench.session().send("x", "y")
    host.finish(*host.work(), **{"values": [b"1", text]} if place == "a value" else {"timers": [timer]})
    assert (host.error, bench.output(), bench.nodes()["a"].timers) == ("value.invalid", [], 0)


def test_a_result_under_another_hosts_lease_is_ignored(bench):
    holder = bench.host()
    bench.session().send("x")
    [work] = holder.work()
    bench.host().finish(work)
    assert bench.output() == []

    holder.finish(work)
    holder.finish(work)
    assert bench.output() == ["x"]


def test_a_host_says_hello_first_and_once(bench):
    mute, repetitive = bench.peer(), bench.host()
    mute.say(host_pb2.AttachRequest())
    repetitive.say(host_pb2.AttachRequest(hello=bench.hello()))
    assert mute.error == repetitive.error == "protocol.violation"
    assert bench.nodes()["a"].hosts == 0


@pytest.mark.parametrize("hidden_by_a_namesake", [False, True])
def test_a_handler_that_does_not_exist_is_refused(bench, hidden_by_a_namesake):
    hello = bench.hello()
    hello.relays[0].nodes[0].handler = 9
    if hidden_by_a_namesake:
        hello.relays[0].nodes.add(name="a", tasklet="a", handler=0)
    assert bench.host(hello).error == "protocol.violation"
    assert bench.read().code == "relay.not_found"


@pytest.mark.parametrize("states", [[], [b""]], ids=["no state", "a log that it did not fold"])
def test_a_host_must_answer_for_every_cell_that_it_was_sent(bench, states):
    first = bench.host()
    bench.session().send("x")
    first.finish_all()
    first.leave()
    host, reader = bench.host(), bench.peer()
    reader.say(client_pb2.ReadCellsRequest(relay="relay", node="a", key="x"))
    [inspect] = [inspect for response in host.hear() for inspect in response.inspects]
    host.say(host_pb2.AttachRequest(inspected=[host_pb2.Inspected(id=inspect.id, states=states)]))
    assert (host.error, reader.error) == ("protocol.violation", "host.unavailable")


@pytest.mark.parametrize("flaw", BAD_SUBMITS)
def test_a_malformed_submit_cuts_the_client_off_and_accepts_nothing(bench, flaw):
    host, client = bench.host(), bench.session()
    client.send("x", verb=client_pb2.VERB_SEND_MANY, source=client_pb2.Source(name="file", position=1))
    client.send("y", "z", **BAD_SUBMITS[flaw])
    assert client.error == "protocol.violation"

    client.send("ignored")
    bench.session().send("w")
    host.finish_all()
    assert bench.output() == ["x", "w"]


@pytest.mark.parametrize("fields", [{}, {"open": b"short"}, {"open": bytes(16), "received": 2**64 - 1}])
def test_a_session_needs_a_proper_opening(bench, fields):
    assert bench.ask(client_pb2.SessionRequest(**fields)).code == "protocol.violation"


@pytest.mark.parametrize("fields", [{"bodies": [bytes(limits.VALUE_BYTES + 1)]}, {"ids": ["i" * 1025]}])
def test_an_oversized_input_is_refused_and_the_session_goes_on(bench, fields):
    bench.host()
    client = bench.session()
    client.send("x", **fields)
    client.send("y")
    refused, accepted = client.hear()
    assert (refused.refusals[0].error.code, accepted.accepted) == ("limit.exceeded", [2])
