"""Steps relays and their hooks."""

from conformance.scripts import TELL, add, do, emit, pick
from tasuki_proto.v1 import host_pb2 as pb


def run_together(client, saga, inputs):
    """The runs are named r0, r1 and so on."""
    client.admin.pause_relay(saga.name)
    ids = [client.start_run(saga.name, input, f"r{number}") for number, input in enumerate(inputs)]
    client.admin.resume_relay(saga.name)
    return [client.wait_run(saga.name, id) for id in ids]


def test_each_input_knows_its_run(relay, client):
    outcomes = run_together(client, relay("saga"), [do(emit(do(TELL, key=key)), key=key) for key in "aba"])
    assert [outcome.outputs[0]["run_id"] for outcome in outcomes] == ["r0", "r1", "r2"]


def test_a_stage_may_skip_but_only_by_an_attempt_that_commits(relay, client):
    inputs = do(["on", 1, [["skip"], ["fail", "once"]]], key="a"), do(key="b"), do(["skip"], key="c")
    outcomes = run_together(client, relay("saga"), inputs)
    assert [outcome.error and outcome.error.code for outcome in outcomes] == ["run.no_output", "run.no_output", None]


def test_compensate_gets_what_the_cell_took_and_gave(relay, client, wire):
    saga = relay("saga")
    done = [do(add(item), emit(item), undo=[add(f"un{item}")]) for item in "bc"]
    onward = [*done, do(["reject", "no"])]
    outcome = client.run(saga.name, do(add("a"), *map(emit, onward), undo=[add("una"), TELL]), "r")
    undone = [(step.node, step.outputs) for step in outcome.history if step.action == "compensate"]
    facts = undone[1][1].pop()
    assert (outcome.status, undone) == ("compensated", [("second", [["b", "c"]]), ("first", [onward])])
    assert pick(facts, "run_id", "items") == ("r", ["a", "una"])
    assert facts["idempotency_key"] in [key for work in wire.all(pb.Work) for key in work.origins.values()]
    assert client.state(saga.name, "second", "k") == {"items": ["b", "c", "unb", "unc"]}


def test_reconcile_gets_the_input_in_doubt_with_its_idempotency_key(relay, client, outside):
    saga = relay("saga")
    outcome = client.run(saga.name, do(add("lost"), outside.note, ["fail", "down"], undo=[TELL]))
    [doubt] = outcome.in_doubt
    assert doubt.reconciled
    assert pick(doubt.outputs[0], "idempotency_key", "items") == (outside.notes()[0]["idempotency_key"], [])


def test_a_hook_is_rolled_back_and_retried_under_one_key(relay, client, outside):
    saga, undo = relay("saga"), [add("undone"), outside.note, outside.while_shut(["fail", "down"])]
    assert client.run(saga.name, do(emit(do(["reject", "no"])), undo=undo), "r").status == "stuck"
    outside.open()
    client.admin.retry_run(saga.name, "r")
    assert client.wait_run(saga.name, "r").status == "compensated"
    assert [pick(note, "attempt", "items") for note in outside.notes()] == [(n, ["undone"]) for n in (1, 2, 1)]
    assert len({note["idempotency_key"] for note in outside.notes()}) == 1
