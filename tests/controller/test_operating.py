"""What operators' requests do to Cells that are in line, and how much they look at."""

import pytest

from tasuki_proto.v1 import admin_pb2 as pb


def pause(bench, paused):
    bench.ask(pb.PauseRelayRequest(relay="relay", paused=paused))


def test_a_suspect_that_comes_up_during_a_pause_runs_on_resuming(bench):
    first = bench.host()
    bench.session().send("k")
    first.leave()
    second, third = bench.host(), bench.host()
    pause(bench, True)
    second.leave()
    assert third.work() == []
    pause(bench, False)
    third.finish_all()
    assert bench.output() == ["k"]


def test_a_cell_that_is_deleted_in_line_gets_no_empty_run(bench):
    host = bench.host()
    bench.session().send("k")
    host.finish_all()
    requests = pb.CompactNodeRequest(relay="relay", node="a"), pb.DeleteCellRequest(relay="relay", node="a", key="k")
    bench.turn([(bench.peer().number, request) for request in requests])
    assert host.work() == []


class Unsearchable(dict):
    def __iter__(self):
        raise AssertionError("it went through every Cell")

    keys = values = items = __iter__


@pytest.mark.parametrize(
    "message",
    [
        pb.GetStatusRequest(),
        pb.ExplainRequest(target="relay"),
        pb.DescribeRelayRequest(relay="relay"),
        pb.ListCellsRequest(relay="relay", node="a", status="queued"),
        pb.PauseRelayRequest(relay="relay", paused=True),
        pb.PauseRelayRequest(relay="relay"),
    ],
    ids=lambda message: type(message).__name__,
)
def test_a_request_does_not_go_through_every_cell(bench, message):
    bench.host()
    bench.session().send("j", "k")
    node = bench.core.world.relays["relay"].nodes["a"]
    node.cells = Unsearchable(node.cells)
    assert not isinstance(bench.ask(message), Exception)
