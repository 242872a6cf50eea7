"""Sagas, in the cases that the simulator does not reach or reaches only by luck."""

import json

import pytest

from tasuki_controller.core import keys
from tasuki_proto import limits
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2, topology_pb2
from tasuki_testkit.simulator import audits
from tasuki_testkit.simulator.sagas.audits import runs_are_whole


def steps(bench, nodes="ab", after=None, **options):
    """A chain, unless `after` gives each node's feeder."""
    hello = bench.hello(nodes, compensate=True, **options)
    hello.relays[0].steps = True
    for node in hello.relays[0].nodes if after else ():
        del node.after[:]
        node.after.extend(topology_pb2.Edge(node=feeder, port="out") for feeder in after.get(node.name, ""))
    return hello


def start(client, *ids, key="x", **fields):
    client.send(*[key] * len(ids), **{"verb": client_pb2.VERB_START_RUN, "ids": ids} | fields)


def view(bench, id):
    return json.loads(bench.ask(client_pb2.GetRunRequest(relay="relay", id=id)).json)


def history(bench, id):
    return [f"{step['action']} {step['node']}" for step in view(bench, id)["history"]]


def cancel(bench, id):
    assert bench.ask(client_pb2.CancelRunRequest(relay="relay", id=id)).cancelled


def resume(bench, id, **fields):
    return bench.ask(admin_pb2.ResumeRunRequest(relay="relay", id=id, **fields))


def drop(bench, node):
    assert bench.ask(admin_pb2.DropNodeRequest(relay="relay", node=node)) == admin_pb2.DropNodeResponse()
    audits.books_balance(bench.core.world)


def refusals(client):
    return [refusal.error.code for response in client.hear() for refusal in response.refusals]


def get_stuck(bench, host, id):
    start(bench.session(), id)
    host.finish(*host.work())
    host.stop(*host.work(), host_pb2.STOP_KIND_REJECTED)
    host.stop(*host.work(), host_pb2.STOP_KIND_REJECTED)
    assert view(bench, id)["status"] == "stuck"


@pytest.fixture(autouse=True)
def audited(bench):
    bench.restart(gather_ms=0)
    yield
    audits.books_balance(bench.core.world)


@pytest.mark.parametrize("where", ["running", "spilled", "unrouted", "restarted"])
def test_dropping_a_node_undoes_the_runs_that_wait_for_it(bench, where):
    bench.restart(gather_ms=0, window_inputs=2 if where == "spilled" else 100)
    first, second = bench.host(steps(bench, "aB")), bench.host(steps(bench, "Ab"))
    if where == "unrouted":
        second.leave()
    ids = [f"run {number}" for number in range(6)]
    for id in ids:
        start(bench.session(), id)
        first.finish_all()
    assert bool(bench.stored(keys.SPILL_CHUNK)) == (where == "spilled")
    if where == "restarted":
        bench.restart(gather_ms=0)
        first = bench.host(steps(bench, "aB"))
    drop(bench, "b")
    first.finish_all()
    for id in ids:
        assert (view(bench, id)["status"], view(bench, id)["error"]["code"]) == ("compensated", "input.dropped")
        assert history(bench, id) == ["run a", "compensate a"]
    runs_are_whole(bench.disk.data, bench.core.world)


def test_a_stage_that_was_dropped_after_it_ran_is_still_compensated(bench):
    host = bench.host(steps(bench))
    start(bench.session(), "run")
    host.finish(*host.work())
    [second] = host.work()
    drop(bench, "a")
    host.stop(second, host_pb2.STOP_KIND_REJECTED)
    host.finish_all()
    assert history(bench, "run") == ["run a", "compensate a"]
    assert bench.stored(keys.PIN) == []


def test_dropping_a_node_under_a_hook_leaves_the_run_stuck_until_it_is_retried(bench):
    host = bench.host(steps(bench))
    start(bench.session(), "run")
    host.finish(*host.work())
    host.stop(*host.work(), host_pb2.STOP_KIND_REJECTED)
    [hook] = host.work()
    drop(bench, "a")
    host.finish(hook)
    assert view(bench, "run")["stuck"]["error"]["code"] == "input.dropped"
    resume(bench, "run")
    host.finish_all()
    assert history(bench, "run") == ["run a", "compensate a"]


@pytest.mark.parametrize("change", [{"nodes": "a"}, {"key_by": ["other"]}], ids=["a node less", "another key rule"])
def test_code_that_could_not_undo_an_unfinished_run_is_refused(bench, change):
    stateless = {"state_codec": ""}
    host, client = bench.host(steps(bench, **stateless)), bench.session()
    start(client, "run")
    for kind in None, host_pb2.STOP_KIND_REJECTED, host_pb2.STOP_KIND_REJECTED:
        assert bench.host(steps(bench, version=1, **stateless | change)).error == "topology.node_has_data"
        [work] = host.work()
        if kind:
            host.stop(work, kind)
        else:
            host.finish(work, changes=[], change_ends=[0])
    assert view(bench, "run")["status"] == "stuck"
    assert bench.host(steps(bench, version=1, **stateless | change)).error == "topology.node_has_data"
    resume(bench, "run", skip=True)
    assert bench.host(steps(bench, version=1, **stateless | change)).error is None
    assert history(bench, "run") == ["run a"]


@pytest.mark.parametrize("was_steps", [False, True])
def test_a_relay_cannot_change_between_flow_and_steps(bench, was_steps):
    old, new = bench.hello(), bench.hello(version=1)
    old.relays[0].steps, new.relays[0].steps = was_steps, not was_steps
    bench.host(old).leave()
    assert bench.host(new).error == "topology.conflict"


@pytest.mark.parametrize("option", ["hold_on_failure", "event_time"])
def test_a_stage_cannot_hold_or_have_event_time(bench, option):
    assert bench.host(steps(bench, **{option: True})).error == "topology.invalid_setting"


def test_a_run_on_an_earlier_graph_is_told_the_ports_that_it_consumes(bench):
    bench.host(steps(bench)).leave()
    start(bench.session(), "run")
    hello = steps(bench, version=1)
    hello.relays[0].nodes[1].after[0].port = "side"
    [work] = bench.host(hello).work()
    assert "out" in work.consumed_ports


def test_a_withdrawn_input_leaves_no_empty_work(bench):
    bench.restart(gather_ms=0, credit_inputs=1)
    host, client = bench.host(steps(bench)), bench.session()
    start(client, "first", key="x")
    start(client, "second", key="y")
    cancel(bench, "second")
    host.finish(*host.work())
    assert [list(work.run_ids) for work in host.work()] == [["first"]]
    assert (view(bench, "second")["status"], history(bench, "second")) == ("compensated", [])


def test_parallel_branches_never_wait_for_each_others_mailboxes(bench):
    """In one turn, c settles the last input of a run that goes on to d, and d that of a run that goes on to c."""
    host = bench.host(steps(bench, "abcd", {"c": "a", "d": "b"}, mailbox_capacity=1))
    names = {assign.node: assign.node_name for response in host.hear() for assign in response.assigns}
    client, held = bench.session(), {}

    def take(node, id):
        held.update({(names[work.node], *work.run_ids): work for work in host.work()})
        return host.result(held.pop((node, id)))

    def finish(*results):
        host.say(host_pb2.AttachRequest(results=results))

    # Each run has its own Cells at a and b. They share those at c and d.
    def shared(result):
        result.values[:] = [b'{"key": "shared"}']
        return result

    for id in "1234":
        start(client, id, key=id)
    finish(shared(take("a", "1")), shared(take("b", "2")))
    finish(shared(take("a", "3")), shared(take("b", "4")))
    finish(shared(take("b", "1")), shared(take("a", "2")), take("c", "1"), take("d", "2"))
    for work in held.values():
        host.finish(work)
    host.finish_all()
    assert [view(bench, id)["status"] for id in "1234"] == ["completed"] * 4


@pytest.mark.parametrize("is_steps", [False, True])
def test_reversing_an_edge_frees_the_cells_that_waited_on_it(bench, is_steps):
    def hello(nodes, **options):
        made = steps(bench, nodes, mailbox_capacity=1, **options)
        made.relays[0].steps, made.relays[0].max_backlog_bytes = is_steps, 1000
        return made

    first, second, client = bench.host(hello("aB")), bench.host(hello("Ab")), bench.session()
    for batch in "x", "xxx":
        client.send(*batch)
        first.finish_all()
    client.send("x", bodies=[json.dumps({"key": "x", "padding": "x" * 1000}).encode()])
    assert first.work() == []
    third = bench.host(hello("Ba", version=1))
    for _ in range(4):
        for host in first, second, third:
            host.finish_all()
    assert [node.counters.backlog for node in bench.core.world.nodes()] == [0, 0]


def test_a_run_past_the_size_limit_is_undone_with_all_its_outputs(bench, monkeypatch):
    monkeypatch.setattr(limits, "RUN_BYTES", 5000)
    host, large = bench.host(steps(bench, "abc")), {"key": "x", "padding": "x" * 3000}
    start(bench.session(), "run")
    for _ in "ab":
        host.finish(*host.work(), values=[json.dumps(large).encode()])
    bench.restart()
    host = bench.host(steps(bench, "abc"))
    [hook] = host.work()
    assert json.loads(hook.bodies[0]) == {"inputs": [large], "outputs": [large]}
    host.finish(hook)
    host.finish_all()
    assert view(bench, "run")["error"]["code"] == "limit.exceeded"
    assert history(bench, "run") == ["run a", "run b", "compensate b", "compensate a"]


def test_a_hook_whose_outputs_would_not_fit_a_message_leaves_its_run_stuck(bench, monkeypatch):
    host = bench.host(steps(bench, "abc"))
    start(bench.session(), "run")
    host.finish(*host.work())
    [work] = host.work()
    cancel(bench, "run")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "ANSWER_BYTES", 1000)
        host.finish(work, values=[b'"%b"' % (b"x" * 1000)])
    stuck = view(bench, "run")["stuck"]
    assert (stuck["node"], stuck["action"], stuck["error"]["code"]) == ("b", "compensate", "limit.exceeded")
    resume(bench, "run", skip=True)
    host.finish_all()
    assert history(bench, "run") == ["run a", "run b", "compensate a"]


def test_an_id_starts_another_run_after_its_retention(bench):
    hello = steps(bench)
    hello.relays[0].retention_seconds = 2 * 3600
    host, client = bench.host(hello), bench.session()
    for hours in 1, 2, 0:
        start(client, "run")
        host.finish_all()
        bench.wait(hours=hours)
    assert bench.output() == ["x", "x"]


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), float("inf")])
def test_a_deadline_out_of_range_is_refused(bench, seconds):
    bench.host(steps(bench))
    start(client := bench.session(), "run", deadline_seconds=seconds)
    assert refusals(client) == ["request.invalid"]
    assert bench.stored(keys.RUN) == []


@pytest.mark.parametrize("verb", [client_pb2.VERB_START_RUN, client_pb2.VERB_RUN, client_pb2.VERB_WAIT_RUN])
def test_a_flow_has_no_runs(bench, verb):
    bench.host()
    start(client := bench.session(), "run", verb=verb)
    assert refusals(client) == ["relay.not_steps"]
    for request in client_pb2.GetRunRequest, client_pb2.CancelRunRequest, admin_pb2.ListRunsRequest:
        assert bench.ask(request(relay="relay")).code == "relay.not_steps"


def test_requests_about_runs_that_make_no_sense_are_refused(bench):
    bench.host(steps(bench))
    start(client := bench.session(), "run")
    client.send("x", verb=client_pb2.VERB_WAIT_RUN)
    assert refusals(client) == ["run.not_found"]
    assert resume(bench, "run").code == "run.not_stuck"
    assert resume(bench, "other").code == "run.not_found"
    assert bench.ask(admin_pb2.ListRunsRequest(relay="relay", status="lost")).code == "request.invalid"


def test_a_repeated_request_to_skip_skips_one_hook(bench):
    host = bench.host(steps(bench))
    get_stuck(bench, host, "run")
    assert [resume(bench, "run", skip=True, nonce=b"once") for _ in range(2)] == [admin_pb2.ResumeRunResponse()] * 2
    assert len(view(bench, "run")["skipped"]) == 1


def test_a_ticket_sent_again_for_another_run_leaves_no_wait_behind(bench):
    host, client = bench.host(steps(bench)), bench.session()
    start(client, "one", "two")
    for id in "one", "two":
        start(client, id, verb=client_pb2.VERB_WAIT_RUN, first_ticket=3)
    client.leave()
    host.finish_all()
    assert (bench.output(), bench.core.world.waits) == (["x", "x"], {})


@pytest.mark.parametrize("body", [b"", b"{", b"\xff", b"[" * 128], ids=["empty", "cut", "not UTF-8", "deep"])
def test_an_input_that_is_not_json_fails_its_run_and_can_be_shown(bench, body):
    bench.host(steps(bench))
    start(bench.session(), "run", bodies=[body])
    shown = view(bench, "run")
    assert (shown["status"], shown["input"]) == ("compensated", body.decode(errors="replace"))


def test_a_skip_of_no_input_excuses_nothing(bench):
    host = bench.host(steps(bench))
    start(bench.session(), "run")
    host.finish(*host.work(), values=[], value_ends=[0], skipped=[7])
    assert view(bench, "run")["error"]["code"] == "run.no_output"


def test_an_input_that_is_running_when_its_node_is_dropped_is_in_doubt(bench):
    host = bench.host(steps(bench))
    start(bench.session(), "running")
    host.work()
    start(bench.session(), "waiting")
    drop(bench, "a")
    assert [(doubt["node"], doubt["key"]) for doubt in view(bench, "running")["in_doubt"]] == [("a", "x")]
    assert view(bench, "waiting")["in_doubt"] == []


def test_no_run_completes_past_its_deadline_when_more_are_due_than_one_turn_wakes(bench):
    bench.restart(work_inputs=2, sweep_ms=10**6)
    host, client, ids = bench.host(steps(bench, "a")), bench.session(), list("abcdef")
    for id in ids:
        start(client, id, key=id, deadline_seconds=1)
    bench.turn()
    bench.now_ms += 20
    bench.turn()
    results = [host.result(work) for work in host.work()]
    bench.now_ms += 2000
    host.say(host_pb2.AttachRequest(results=results))
    assert [view(bench, id).get("error", {}).get("code") for id in ids] == ["run.deadline"] * 6


def lose_the_outcome(bench, **relay):
    """Runs one to its end for a client that hears nothing. Returns what the client says when it is back."""
    hello = steps(bench, "a")
    hello.relays[0].MergeFrom(topology_pb2.Relay(**relay))
    host, client = bench.host(hello), bench.session()
    submit = client_pb2.Submit(first_ticket=1, verb=client_pb2.VERB_RUN, relay="relay", bodies=[b'{"key":"x"}'])
    client.say(client_pb2.SessionRequest(submits=[submit]))
    host.finish_all()
    host.leave()
    client.leave()
    return client_pb2.SessionRequest(open=client.number.to_bytes(16), received=1, submits=[submit])


@pytest.mark.parametrize(("relay", "copies"), [({}, 0), ({"retention_seconds": 1}, 1)])
def test_a_lost_outcome_comes_again_and_is_copied_only_if_its_run_may_expire_first(bench, relay, copies):
    return_of_client = lose_the_outcome(bench, **relay)
    assert len(bench.stored(keys.REPLY)) == copies
    bench.restart()
    bench.wait(hours=1)
    (client := bench.peer()).say(return_of_client)
    first = next(response for response in client.hear() if response.answered or response.refusals)
    assert [json.loads(value)["status"] for value in first.values] == ["completed"]


def test_a_client_that_returns_for_an_outcome_is_told_if_the_relay_has_been_deleted(bench):
    return_of_client = lose_the_outcome(bench)
    assert bench.ask(admin_pb2.DeleteRelayRequest(relay="relay")) == admin_pb2.DeleteRelayResponse()
    (client := bench.peer()).say(return_of_client)
    assert refusals(client) == ["relay.not_found"]
