"""Reservations: every op and verdict."""

import pytest

from conformance.scripts import MIB, REPORT, add, at, do, emit, job, parked, pick, then
from support.cluster import wait_until
from tasuki_proto.v1 import task_pb2 as pb


@pytest.fixture
def execute(client):
    return lambda *ops, **options: client.execute("job", job(*ops, **options))


def wait_for_status(client, id, status):
    wait_until(lambda: client.get(id).status == status)


def test_a_phase_knows_its_task(client, wire, store_id, unique):
    id, talk = unique(), unique()
    facts = client.execute("job", job(REPORT, label="mine"), id, talk, background=True).result
    [reserve] = wire.all(pb.Reserve)
    assert facts == {
        "id": id,
        "conversation_id": talk,
        "owner": None,
        "background": True,
        "version": 1,
        "label": "mine",
        "attempt": 1,
        "idempotency_key": f"{store_id}-k{reserve.number}-0",
        "interrupted_key": None,
        "timed_out": False,
        "signal": None,
        "results": [],
        "memos": {},
        "seen": [],
    }


def test_a_task_with_no_conversation_has_its_own(execute):
    outcome = execute(REPORT)
    assert outcome.result["conversation_id"] == f"task:{outcome.id}"


def test_phases_follow_one_another_under_one_reservation(execute, outside, wire, store_id):
    """The first returns its `Next`, and the second commits it and then returns nothing."""
    second = at(outside.note, ["commit", [], None], outside.note, ["commit", [], ["goto", at(REPORT)]], outside.note)
    last = execute(outside.note, then("goto", second)).result
    [reserve] = wire.all(pb.Reserve)
    keys = [facts["idempotency_key"] for facts in (*outside.notes(), last)]
    assert keys == [f"{store_id}-k{reserve.number}-{step}" for step in (0, 1, 1, 2, 2)]
    assert len(wire.all(pb.TaskOp, kind=pb.TASK_OP_KIND_ENTER)) == 1


def test_the_first_checkpoint_of_a_slow_task_is_stored(client, outside):
    id = client.start("job", job(outside.gate, REPORT))
    assert wait_until(lambda: client.get(id).checkpoint) == at(outside.gate, REPORT)
    outside.open()
    assert client.wait(id).status == "completed"


@pytest.mark.parametrize("status", ["failed", "aborted"])
def test_a_task_may_end_without_a_result(execute, status):
    outcome = execute(then(status, "my reason"))
    assert (outcome.status, outcome.error.code, outcome.error.message) == (status, f"task.{status}", "my reason")


def test_an_outcome_stands_whatever_the_handler_does_next(execute):
    assert execute(["commit", [], ["complete", 1]], ["commit", [], ["complete", 2]], ["fail", "late"]).result == 1


def test_a_phase_that_returns_without_progress_is_a_fault(execute):
    assert execute(["commit", [["append", "e", 1]], None]).error.code == "task.no_progress"


@pytest.mark.parametrize(
    ("tag", "op", "code", "attempts"),
    [
        ("Plain", "fail", "handler.failed", [1]),
        ("Retried", "fail", "handler.failed", [1, 2, 3]),
        ("Retried", "reject", "handler.non_retryable", [1]),
    ],
)
def test_a_phase_that_raises_is_retried_as_it_asks(execute, outside, tag, op, code, attempts):
    outcome = execute(outside.note, [op, "no good"], tag=tag)
    assert (outcome.status, outcome.error.code) == ("faulted", code) and "no good" in outcome.error.message
    assert [note["attempt"] for note in outside.notes()] == attempts
    assert len({note["idempotency_key"] for note in outside.notes()}) == 1


def test_an_input_that_does_not_fit_is_a_fault(client):
    outcome = client.execute("job", {"first": 7})
    assert (outcome.status, outcome.error.code) == ("faulted", "input.invalid")


def test_attempts_and_what_woke_a_task_end_with_its_phase(client, outside):
    retried = at(["on", 1, [["fail", "once"]]], outside.note, then("goto", at(REPORT)), tag="Retried")
    id = client.start("job", job(then("receive", retried, ["other", "go"], None)))
    client.signal(id, "go", {"n": 1})
    assert pick(client.wait(id).result, "attempt", "signal") == (1, None)
    assert pick(outside.notes()[0], "attempt", "signal", "timed_out") == (2, ["go", {"n": 1}], False)


def test_a_phase_that_times_out_is_cancelled_and_retried(execute, outside, wire):
    outcome = execute(["on", 1, [outside.gate, then("complete", "late")]], REPORT, tag="Timeout")
    assert outcome.result["attempt"] >= 2
    assert wire.all(pb.Cancel, abort=False)


def test_a_task_sleeps_for_a_time_or_until_one(client, execute, wire):
    began_ms = client.admin.status().now_ms
    assert execute(then("sleep", at(then("sleep_until", at(REPORT), began_ms + 40)), 20)).status == "completed"
    assert wire.all(pb.Park) == [pb.Park(after_ms=20), pb.Park(until_ms=began_ms + 40)]


@pytest.mark.parametrize("limit_ms", [0, 10])
def test_a_wait_may_time_out(execute, outside, limit_ms):
    outcome = execute(then("receive", at(outside.note, then("goto", at(REPORT))), ["go"], limit_ms))
    assert (pick(outside.notes()[0], "timed_out", "signal"), outcome.result["timed_out"]) == ((True, None), False)


@pytest.mark.parametrize(
    ("policy", "second", "statuses"),
    [
        ("all_settled", then("sleep", at(REPORT), 20), ["failed", "completed"]),
        ("fail_fast", parked(), ["failed", "aborted"]),
        ("any", then("receive", at(REPORT), ["go"], None), ["failed"]),
    ],
    ids=["all_settled", "fail_fast", "any"],
)
def test_a_task_waits_for_its_children(client, outside, policy, second, statuses):
    children = [["spawn", job(then("failed", "no"))], ["spawn", job(second, abort=[then("aborted", "told to")])]]
    woken = at(outside.note, then("aborted", "enough"))
    client.execute("job", job(then("wait", woken, [], policy, None, effects=children)))
    assert [status for _, status, _ in outside.notes()[0]["results"]] == statuses


def test_a_child_knows_its_owner_and_a_started_task_has_none(execute, unique, wire):
    other = unique()
    effects = [["spawn", job(REPORT)], ["start", other, job(REPORT), True]]
    outcome = execute(then("wait", at(REPORT), [other], "all_settled", 3_600_000, effects=effects))
    assert [
        pick(result, "id", "owner", "background", "conversation_id") for _, _, result in outcome.result["results"]
    ] == [
        (other, None, True, f"task:{outcome.id}"),
        (outcome.result["results"][1][0], outcome.id, False, f"task:{outcome.id}"),
    ]
    assert {act.version for act in wire.all(pb.Act)} == {1}


def test_the_ids_of_children_never_repeat(execute, host):
    spawning = then("wait", at(REPORT), [], "all_settled", None, effects=[["spawn", job(then("complete", 1))]] * 2)
    results = execute(spawning).result["results"]
    host.reattach()
    assert len({id for id, _, _ in results + execute(spawning).result["results"]}) == 4


def test_memos_are_first_write_wins_across_reservations(execute):
    again = at(["memo", "m", "third"], ["memo", "none", 1], REPORT)
    facts = execute(
        ["memo", "m", "first"], ["memo", "m", "second"], ["memo", "none", None], then("sleep", again, 1)
    ).result
    assert pick(facts, "seen", "memos") == (["first", None], {"m": "first", "none": None})


def test_a_reservation_may_come_in_parts(execute, wire):
    big = {name: name * 2 * MIB for name in "ab"}
    children = [["spawn", job(then("complete", value))] for value in ("c" * 2 * MIB, "d")]
    memos = (["memo", name, value] for name, value in big.items())
    facts = execute(*memos, then("wait", at(REPORT), [], "all_settled", None, effects=children)).result
    assert (facts["memos"], [result for _, _, result in facts["results"]]) == (big, ["c" * 2 * MIB, "d"])
    assert len(wire.all(pb.Reserve, more=True)) > 1


@pytest.mark.slow
def test_a_commit_may_be_larger_than_a_grpc_message(client, unique):
    talk = unique()
    client.execute("job", job(then("complete", None, effects=[["pad", 11, 13 * MIB]])), conversation=talk)
    assert [entry.data for entry in client.entries(talk)] == ["x" * 13 * MIB] * 11


def test_a_commit_reads_and_writes_its_conversations_state(client, unique):
    talk, first = unique(), [["get", "a"], ["set", "a", 1], ["set", "b", 2], ["get", "a"]]
    second = [["get", "b"], ["unset", "b"], ["get", "b"], ["set", "c", None]]
    outcome = client.execute("job", job(["commit", first, None], then("report", effects=second)), conversation=talk)
    assert outcome.result["seen"] == [None, 1, 2, None]
    assert client.conversation_state(talk) == {"a": 1, "c": None}


@pytest.mark.parametrize("before", [None, "old"])
def test_a_commit_whose_read_is_out_of_date_runs_again(client, outside, unique, before):
    talk = unique()

    def write(value):
        client.execute("job", job(then("complete", None, effects=[["set", "n", value]])), conversation=talk)

    if before:
        write(before)
    effects = [["get", "n"], outside.note, outside.gate, ["append", "once", None]]
    id = client.start("job", job(then("report", effects=effects)), conversation=talk)
    outside.notes(1)
    write("new")
    outside.open()
    assert client.wait(id).result["seen"] == [before, "new"]
    assert [entry.kind for entry in client.entries(talk)] == ["once"]


def test_entries_are_read_page_after_page(client, unique, wire):
    talk, id = unique(), unique()
    for kind in "skipped", "client's":
        client.append(talk, kind, 1)
    appends = [["append", "mine", number] for number in range(1100)]
    [entries] = client.execute("job", job(["commit", appends, None], ["entries", 1], REPORT), id, talk).result["seen"]
    assert entries == [[1, "client's", 1, None], *([number + 2, "mine", number, id] for number in range(1100))]
    assert len(wire.all(pb.EntryPage)) > 1


def test_a_refused_commit_raises_in_the_handler_and_does_nothing(client, unique, store_id, wire):
    talk, bad = unique(), [["append", "lost", None], ["signal", "nobody", "go", None, None]]
    outcome = client.execute("job", job(["commit", bad, ["goto", at()]], REPORT), conversation=talk)
    key = f"{store_id}-k{wire.all(pb.Reserve)[0].number}-0"
    assert (pick(outcome.result, "seen", "idempotency_key"), list(client.entries(talk))) == (
        (["task.not_found"], key),
        [],
    )


def test_a_last_commit_that_is_refused_is_a_fault(execute):
    assert execute(then("wait", at(), ["nobody"], "any", None)).error.code == "task.not_found"


def test_an_abort_stops_the_phase_before_its_handler_runs(client, outside, wire):
    cleanup = [outside.note, ["on", 1, [["fail", "once"]]], then("aborted", "cleaned")]
    id = client.start("job", job(then("goto", at(outside.note, outside.gate, REPORT)), abort=cleanup))
    [phase] = outside.notes(1)
    client.abort(id)
    assert client.wait(id).error.message == "cleaned"
    key = phase["idempotency_key"]
    assert [pick(note, "attempt", "idempotency_key", "interrupted_key") for note in outside.notes()[1:]] == [
        (attempt, f"{key}-abort", key) for attempt in (1, 2)
    ]
    [cancel] = wire.all(pb.Cancel, abort=True)
    assert wire.all(pb.TaskOp, lease=cancel.lease, kind=pb.TASK_OP_KIND_COMMIT, last=True, next=0)


def test_a_parked_task_is_aborted_with_nothing_interrupted(client):
    id = client.start("job", job(parked()))
    wait_for_status(client, id, "waiting")
    client.abort(id)
    assert client.wait(id).result["interrupted_key"] is None


def test_a_kind_with_no_abort_handler_is_just_aborted(client):
    id = client.start("idle")
    wait_for_status(client, id, "waiting")
    client.abort(id)
    assert (client.wait(id).status, client.get(id).checkpoint) == ("aborted", {"_tag": "Waiting"})


def test_an_abort_handler_must_give_an_outcome(client):
    id = client.start("job", job(parked(), abort=[]))
    wait_for_status(client, id, "waiting")
    client.abort(id)
    assert client.wait(id).error.code == "task.no_outcome"


def test_a_task_signals_and_aborts_others(client, execute, wire):
    listening, doomed = (client.start("job", job(parked(REPORT), abort=[then("aborted", "so")])) for _ in range(2))
    execute(then("complete", None, effects=[["signal", listening, "go", [1], "once"], ["abort", doomed]]))
    assert (client.wait(listening).result["signal"], client.wait(doomed).status) == (["go", [1]], "aborted")
    assert wire.all(pb.Act, dedupe_id="once")


def test_a_task_sends_to_a_relay_and_calls_one(execute, relay):
    graph = relay("graph")
    effects = [["send", graph.name, do(add("sent"))], ["call", graph.name, do(emit(1), emit(2, "side")), "side"]]
    [[_, status, result]] = execute(then("wait", at(REPORT), [], "all_settled", None, effects=effects)).result[
        "results"
    ]
    assert (status, result, graph.items()) == ("completed", [2], ["sent"])


def test_a_cell_starts_signals_and_aborts_tasks(client, relay, unique):
    script, talk, first, second = relay("script"), unique(), unique(), unique()
    waiting = job(parked(REPORT), abort=[then("aborted", "so")])
    starts = do(["start", first, waiting, talk, True], ["start", second, waiting, None, False])
    script.settle(do(), starts, do(["signal", first, "go", "hello", "once"]), do(["abort", second]))
    assert pick(client.wait(first).result, "conversation_id", "background", "signal") == (talk, True, ["go", "hello"])
    assert client.wait(second).status == "aborted"


def test_a_cells_acts_belong_to_their_attempt(client, relay, unique):
    script, lost, kept = relay("script"), unique(), unique()
    rejected = do(["start", lost, job(REPORT), None, False], ["reject", "no"])
    refused = do(add("lost"), ["signal", "nobody", "go", None, None])
    script.settle(
        do(key="other"), rejected, do(add("a")), refused, do(add("b"), ["start", kept, job(REPORT), None, False])
    )
    assert [(letter.input, letter.code) for letter in script.dead()] == [
        (rejected, "handler.non_retryable"),
        (refused, "task.not_found"),
    ]
    assert (client.get(lost), client.wait(kept).status, script.items()) == (None, "completed", ["a", "b"])


def test_many_tasks_run_at_once(client, outside):
    ids = [client.start("job", job(outside.note, outside.gate, then("complete", n))) for n in range(10)]
    outside.notes(10)
    outside.open()
    assert [client.wait(id).result for id in ids] == list(range(10))
