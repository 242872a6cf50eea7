from concurrent.futures import Future

import pytest

from tasuki.client.outbox import Outbox
from tasuki_proto.v1 import client_pb2 as pb

WEEK_HOURS = 7 * 24


def test_an_id_dedupes_for_a_day_also_across_a_restart(bench):
    bench.host().leave()
    bench.session().send("x", ids=["id"])
    bench.restart()
    bench.wait(hours=23)
    bench.session().send("x", ids=["id"])
    assert bench.nodes()["a"].backlog == 1

    bench.wait(hours=1)
    bench.session().send("x", ids=["id"])
    assert bench.nodes()["a"].backlog == 2


def test_a_repeated_call_gets_the_answer_that_it_joined_though_the_id_is_reused(bench):
    bench.host().leave()
    first, repeat, later = bench.session(), bench.session(), bench.session()
    first.call("old", "id")
    repeat.call("old", "id")
    bench.wait(hours=25)
    later.call("new", "id")
    bench.host().finish_all()
    assert (first.answers(), repeat.answers(), later.answers()) == (["old"], ["old"], ["new"])


def send(outbox):
    sent = Future()
    outbox.add((pb.VERB_SEND, "relay", "", None), b'{"key": "x"}', "", sent)
    return sent


def connect(bench, outbox):
    """Open a stream and send what is unresolved. What comes back after that is left unheard."""
    stream = bench.peer()
    stream.say(outbox.opening())
    for response in stream.hear():
        outbox.receive(response)
    if request := outbox.take():
        stream.say(request)
    return stream


def test_a_session_that_is_back_within_a_day_resends_without_doubling(bench):
    bench.host().leave()
    outbox = Outbox(bytes(16))
    sent = send(outbox)
    connect(bench, outbox).leave()
    bench.wait(hours=23)
    outbox.receive(*connect(bench, outbox).hear())
    assert sent.result(0) is None
    assert bench.nodes()["a"].backlog == 1


@pytest.mark.parametrize("lost_welcomes", [0, 1, 2])
def test_an_expired_session_puts_what_was_sent_in_doubt_instead_of_doubling_it(bench, lost_welcomes):
    bench.host().leave()
    outbox = Outbox(bytes(16))
    doubtful = send(outbox)
    connect(bench, outbox).leave()
    bench.wait(hours=25)
    for _ in range(lost_welcomes):
        stream = bench.peer()
        stream.say(outbox.opening())
        stream.leave()

    unsent = send(outbox)
    connect(bench, outbox).leave()
    assert bench.nodes()["a"].backlog == 2
    assert doubtful.exception(0).code == "session.expired"

    outbox.receive(*connect(bench, outbox).hear())
    assert unsent.result(0) is None
    assert bench.nodes()["a"].backlog == 2


def emit(bench, *keys):
    host = bench.host()
    for key in keys:
        bench.session().send(key)
        host.finish_all()
    host.leave()


def test_an_output_keeps_a_record_for_a_week(bench):
    emit(bench, "old")
    bench.wait(hours=WEEK_HOURS - 1)
    emit(bench, "new")
    assert bench.output() == ["old", "new"]

    bench.wait(hours=1)
    assert (bench.output(), bench.read().start) == (["new"], 1)


def test_an_output_is_never_trimmed_past_a_cursor(bench):
    emit(bench, "x", "y", "z")
    bench.ask(pb.MoveCursorRequest(relay="relay", output="out", reader="slow", offset=1))
    bench.restart()
    bench.wait(hours=2 * WEEK_HOURS)
    assert bench.output() == ["y", "z"]


def test_an_offset_outside_the_output_is_an_error_and_never_a_skip(bench):
    emit(bench, "x")
    bench.wait(hours=WEEK_HOURS)
    assert bench.read(start=0).code == "output.trimmed"
    assert bench.read(start=1).values == []
    assert bench.read(start=2).code == "output.bad_offset"
    assert bench.ask(pb.MoveCursorRequest(relay="relay", output="out", reader="r", offset=0)).code == "output.trimmed"
