"""Traceparents, with a host that has not been set up to make spans."""

from opentelemetry import trace

from conformance.scripts import REPORT, at, do, emit, job, then
from tasuki_proto import tracing
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import task_pb2

PARENT = f"00-{'ab' * 16}-{'cd' * 8}-01"


def traced():
    return trace.use_span(tracing.remote(PARENT))


def test_values_carry_the_traceparent_of_their_own_input(relay, client, wire):
    graph = relay("graph")
    client.admin.pause_relay(graph.name)
    client.send(graph.name, do(emit(do(key="before"), "next")))
    with traced():
        client.send(graph.name, do(emit(do(key="traced"), "next")))
    graph.settle(do(emit(do(key="after"), "next")))
    onward = [work for work in wire.all(pb.Work) if "k" not in work.keys]
    carried = {
        key: work.traceparents.get(seq) for work in onward for key, seq in zip(work.keys, work.seqs, strict=True)
    }
    assert carried == {"before": None, "traced": PARENT, "after": None}


def test_a_trace_goes_through_timers_until_one_that_a_firing_set_has_fired(relay, wire):
    script = relay("script")
    with traced():
        script.call(["after", "first", 0, [["after", "second", 0, [["after", "third", 0, [emit("end")]]]]]])
    script.values(1)
    carried = {timer.name: timer.traceparent for result in wire.all(pb.Result) for timer in result.timers}
    assert carried == {"first": PARENT, "second": PARENT, "third": ""}


def test_a_trace_goes_through_acts(relay, client, wire, unique):
    script, id = relay("script"), unique()
    parent = job(then("wait", at(REPORT), [], "all_settled", None, effects=[["spawn", job(REPORT)]]))
    with traced():
        script.call(["start", id, parent, None, False])
    client.wait(id)
    assert [act.traceparent for act in wire.all(task_pb2.Act)] == [PARENT, PARENT]


def test_a_task_leaves_its_trace_at_step_100(relay, client, wire):
    """Each commit of a `Next` is a step."""
    sending = [["send", relay("script").name, do()]]
    at_99 = at(then("goto", at(then("complete", None, effects=sending)), effects=sending))
    with traced():
        client.execute("job", job(*[["commit", [], ["goto", at()]]] * 98, then("goto", at_99)))
    assert [act.traceparent for act in wire.all(task_pb2.Act)] == [PARENT, ""]
