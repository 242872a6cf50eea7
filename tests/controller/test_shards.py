"""The core as one shard of three: placement, letters and permits, with the test as the courier."""

import json

import pytest

from support.bench_worker import POINT, Worker
from tasuki_controller.core import keys
from tasuki_controller.core.machine import Core
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.metrics import readings
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2, peer_pb2
from tasuki_proto.v1 import task_pb2 as pb

# The shard of the bench's relay, and the other two.
HOME = shard_of("relay", 3)
AWAY, THIRD = (HOME + 1) % 3, (HOME + 2) % 3
TRACEPARENT = f"00-{'1' * 32}-{'2' * 16}-01"


def start(bench, *ids, **fields):
    session = bench.session()
    session.send(*ids, verb=client_pb2.VERB_START_TASK, kind="a", ids=ids, **fields)
    return [refusal.error.code for response in session.hear() for refusal in response.refusals]


def view(bench, id):
    return json.loads(bench.ask(client_pb2.GetTaskRequest(id=id)).json or "null")


def status(bench):
    return bench.ask(admin_pb2.GetStatusRequest())


def returned(bench):
    return bench.ask(admin_pb2.ListReturnedLettersRequest()).letters


def causes(bench, target):
    return [finding.cause for finding in bench.ask(admin_pb2.ExplainRequest(target=target)).findings]


def send(key, relay="relay", kind=pb.ACT_KIND_SEND, **fields):
    return pb.Act(kind=kind, name=relay, value=json.dumps({"key": key}).encode(), **fields)


def call(id, relay="relay", output="out"):
    return send(id, relay, pb.ACT_KIND_CALL, id=id, output=output)


def signal(id, payload, name="go"):
    return pb.Act(kind=pb.ACT_KIND_SIGNAL, id=id, name=name, value=b"%d" % payload)


@pytest.fixture
def act(shards):
    """Commits for a running task on a shard that the relay does not live on."""
    worker, id = Worker(shards[AWAY], "a"), shards.name(AWAY, "actor")
    start(shards[AWAY], id)

    def act(*acts, **fields):
        return worker.act(id, *acts, **fields)

    act.id, act.worker = id, worker
    return act


def test_a_relay_is_only_a_template_on_other_shards(shards):
    away = shards[AWAY]
    host = away.host(cell_keys=["static"], key_by=[], cells_for=True)
    assert host.hear()[0].welcome.count == 3
    for _ in range(2):
        assert status(away).relay_count == 0
        assert not away.ask(admin_pb2.ListRelaysRequest()).relays
        assert not any(each.nodes for each in away.ask(admin_pb2.ListHostsRequest()).hosts)
        assert not readings.take(away.core.world).numbers["cells"]
        assert away.stored(keys.HEAD) == []
        away.restart()

    instance = shards.name(AWAY)
    assert away.ask(client_pb2.CreateRelayRequest(relay="relay", instance=instance)) == client_pb2.CreateRelayResponse()
    assert away.nodes(instance)["a"].cells == 1


def test_what_lives_elsewhere_is_refused_and_nothing_of_it_is_stored(shards):
    away, name = shards[AWAY], shards.name(HOME)
    away.host(), Worker(away, "a")
    for request in (
        client_pb2.DrainRequest(relay="relay"),
        client_pb2.CreateRelayRequest(relay="relay", instance=name),
        client_pb2.ReadEntriesRequest(conversation=name),
        client_pb2.WaitIdleRequest(conversation=f"task:{name}"),
        admin_pb2.ListTasksRequest(conversation=name),
        admin_pb2.AddScheduleRequest(schedule=admin_pb2.Schedule(name=name, cron="* * * * *", kind="a")),
        admin_pb2.RemoveScheduleRequest(name=name),
        peer_pb2.DeliverRequest(sender=THIRD, to=HOME, first=1),
        peer_pb2.CollectRequest(to=3),
    ):
        assert away.ask(request).code == "shard.wrong", request
    session = away.session()
    session.send("k")
    session.send("k", verb=client_pb2.VERB_APPEND, conversation=name, name="said")
    assert [refusal.error.code for each in session.hear() for refusal in each.refusals] == ["shard.wrong"] * 2
    assert start(away, name) == start(away, shards.name(AWAY), conversation=name) == ["shard.wrong"]
    assert away.stored(keys.TASK, keys.CONVERSATION, keys.SCHEDULE, keys.INBOX_SEGMENT) == []

    with pytest.raises(TasukiError, match=f"that of shard {AWAY} of 3"):
        Core(away.disk, away.now_ms, "store", Tuning())


def test_a_hello_that_is_only_checked_changes_nothing(bench):
    def check(**options):
        hello = bench.hello(**options)
        hello.check_only = True
        return bench.ask(host_pb2.AttachRequest(hello=hello))

    assert check().welcome.count == 1
    assert (bench.stored(keys.RELAY), status(bench).hosts) == ([], 0)
    bench.host()
    assert check(nodes="ab").code == "topology.conflict"


def test_a_deleted_relay_leaves_no_template_once_its_instances_have_gone(shards):
    for bench in shards:
        bench.host().leave()
    shards[AWAY].ask(client_pb2.CreateRelayRequest(relay="relay", instance=(instance := shards.name(AWAY))))
    shards.carry()
    shards[HOME].ask(admin_pb2.DeleteRelayRequest(relay="relay"))
    shards.carry()
    assert [len(shards[each].stored(keys.RELAY)) for each in (HOME, AWAY, THIRD)] == [0, 2, 0]
    shards[AWAY].ask(admin_pb2.DeleteRelayRequest(relay=instance))
    assert shards[AWAY].stored(keys.RELAY) == []


def test_letters_are_paged_by_bytes_and_applied_once_in_order_through_restarts(shards, act):
    shards[HOME].host()
    sent = [f"{n}{'x' * 400}" for n in range(5)]
    act(*map(send, sent))
    shards[AWAY].restart(page_bytes=1000)
    shards[AWAY].wait(seconds=6)
    [box] = status(shards[AWAY]).outboxes
    assert (box.to, box.letters) == (HOME, 5)
    assert 2000 < box.bytes < 2500
    assert causes(shards[AWAY], f"shard:{AWAY}") == ["outbox"]

    page = shards.collect(AWAY, HOME)
    assert len(page.letters) == 2
    early = peer_pb2.DeliverRequest(sender=AWAY, to=HOME, first=2, letters=page.letters[1:])
    assert shards[HOME].ask(early).code == "shard.out_of_step"
    assert shards[AWAY].ask(peer_pb2.CollectRequest(to=HOME, confirmed=6)).code == "shard.out_of_step"
    garbled = peer_pb2.DeliverRequest(sender=AWAY, to=HOME, first=1, letters=[page.letters[0], b"\xc1"])
    assert shards[HOME].ask(garbled).code == "protocol.violation"
    assert shards[HOME].ask(page).received == 2
    shards[HOME].restart()
    shards.carry()
    assert shards[HOME].ask(page).received == 5

    host = shards[HOME].host()
    host.finish_all()
    assert shards[HOME].output() == sent
    assert (shards[AWAY].stored(keys.LETTER), list(status(shards[AWAY]).outboxes)) == ([], [])


def test_an_input_waits_at_a_shard_that_no_host_has_reached_and_keeps_its_trace(shards, act):
    shards[AWAY].host()
    act(send("k", traceparent=TRACEPARENT))
    shards.carry()
    [work] = shards[HOME].host().work()
    assert list(work.traceparents.values()) == [TRACEPARENT]


def test_signals_follow_a_start_to_a_task_that_is_not_on_the_shard_of_its_id(shards):
    host, id = shards[HOME].host(), shards.name(AWAY)
    Worker(shards[HOME], "a")
    shards[HOME].session().send("k")
    begin = pb.Act(kind=pb.ACT_KIND_START, id=id, name="a", value=b"0", conversation=shards.name(THIRD))
    begin.traceparent = TRACEPARENT
    host.finish(*host.work(), acts=[begin, signal(id, 1), signal(id, 2), signal("nobody", 3)])
    shards.carry()

    worker = Worker(shards[THIRD], "a")
    for payload in b"1", b"2":
        worker.say(id, next=pb.NEXT_KIND_RECEIVE, value=POINT, park=pb.Park(on=["go"]))
        assert (worker.orders[id].signal_payload, worker.orders[id].traceparent) == (payload, TRACEPARENT)
    assert [letter.sender for letter in returned(shards[HOME])] == ["cell:relay/a/k"]
    assert "returned_letters" in causes(shards[HOME], "relay")


@pytest.mark.parametrize("restarts", [False, True])
def test_a_shard_can_be_asked_to_wait_until_the_tasks_that_it_has_started_exist(shards, restarts):
    home, ids = shards[HOME], {shard: shards.name(shard) for shard in (AWAY, THIRD)}
    host = home.host()
    Worker(home, "a")
    assert home.ask(peer_pb2.AwaitStartsRequest()) == peer_pb2.AwaitStartsResponse()
    home.session().send("k")
    host.finish(*host.work(), acts=[pb.Act(kind=pb.ACT_KIND_START, id=id, name="a", value=b"0") for id in ids.values()])
    if restarts:
        home.restart()
    (waiter := home.peer()).say(peer_pb2.AwaitStartsRequest())
    for shard in ids:
        page = shards.collect(HOME, shard)
        assert waiter.hear() == []
        shards.collect(HOME, shard, shards[shard].ask(page).received)
        assert view(shards[shard], ids[shard])
    assert waiter.hear() == [peer_pb2.AwaitStartsResponse()]


def test_a_call_is_answered_or_fails_with_what_only_the_other_shard_knows(shards, act):
    shards[HOME].host(), shards[AWAY].host()
    assert act(call("c", output="typo")).error.code == "output.not_found"
    act(call("found"), call("missing", shards.name(THIRD)))
    shards.carry()
    shards[HOME].restart()
    host = shards[HOME].host()
    host.finish_all()
    shards.carry()
    assert view(shards[AWAY], "found")["outcome"]["result"] == [{"key": "found"}]
    assert view(shards[AWAY], "missing")["outcome"]["error"]["code"] == "relay.not_found"
    assert not returned(shards[AWAY])


def test_an_answer_too_large_for_a_letter_comes_in_pieces_through_restarts_and_repeats(shards, act):
    shards[HOME].restart(page_bytes=20)
    host, answer = shards[HOME].host(), [letter * 500 for letter in "abc"]
    act(call("c"))
    shards.carry()
    host.finish(*host.work(), values=[json.dumps(value).encode() for value in answer], value_ends=[3])
    sizes = []
    while page := shards.collect(HOME, AWAY):
        assert view(shards[AWAY], "c")["outcome"] is None
        sizes.append(page.ByteSize())
        shards[AWAY].ask(page)
        shards[AWAY].restart()
        shards.collect(HOME, AWAY, shards[AWAY].ask(page).received)
    assert view(shards[AWAY], "c")["outcome"]["result"] == answer
    assert max(sizes) < 500 and shards[AWAY].stored(keys.LETTER_PIECE) == []


def test_an_aborted_caller_does_not_wait_for_a_flow_on_another_shard(shards, act):
    shards[HOME].host().leave()
    act(call("c"), next=pb.NEXT_KIND_WAIT_ALL, value=POINT, park=pb.Park(on=["c"]))
    shards[AWAY].ask(client_pb2.AbortTaskRequest(id=act.id))
    shards.carry()
    assert act.worker.listen()[act.id].abort
    assert shards[HOME].nodes()["a"].backlog == 1


def test_returned_letters_block_nothing_and_are_kept_until_retried_or_dropped(shards, act):
    away, late, instance = shards[AWAY], shards.name(THIRD), shards.name(HOME)
    shards[HOME].host()
    act(send("k", instance), send("k"), pb.Act(kind=pb.ACT_KIND_ABORT, id=late))
    shards.carry()
    assert shards[HOME].nodes()["a"].backlog == 1
    away.restart(page_bytes=1)
    first = away.ask(admin_pb2.ListReturnedLettersRequest())
    [sent], [abort] = first.letters, away.ask(admin_pb2.ListReturnedLettersRequest(after=first.next)).letters
    assert (sent.action, sent.target, sent.value, sent.error.code) == (
        "send",
        instance,
        b'{"key": "k"}',
        "relay.not_found",
    )
    assert (abort.action, abort.target, abort.sender) == ("abort", late, f"task:{act.id}")
    assert (status(away).returned_letters, status(away).problems[0].cause) == (2, "returned_letters")
    assert "returned_letters" in causes(away, act.id)

    Worker(shards[THIRD], "a")
    start(shards[THIRD], late)
    retry = admin_pb2.ResolveReturnedLettersRequest(ids=[sent.id, abort.id, abort.id, "unknown"], retry=True)
    assert away.ask(retry).resolved == 2
    shards.carry()
    assert view(shards[THIRD], late)["abort_requested"]
    [again] = returned(away)
    assert away.ask(admin_pb2.ResolveReturnedLettersRequest(ids=[again.id])).resolved == 1
    assert (status(away).returned_letters, away.stored(keys.RETURNED, keys.RETURNED_ACT, keys.LETTER)) == (0, [])


def test_a_signal_past_the_cap_on_names_comes_back(shards, act, monkeypatch):
    monkeypatch.setattr(limits, "SIGNAL_NAMES", 1)
    Worker(shards[THIRD], "a")
    start(shards[THIRD], id := shards.name(THIRD))
    act(signal(id, 1, "one"))
    act(signal(id, 2, "two"))
    shards.carry()
    assert [(letter.name, letter.error.code) for letter in returned(shards[AWAY])] == [("two", "limit.exceeded")]


def test_each_tick_reaches_the_shard_of_its_task_or_relay_once(shards):
    away = shards[AWAY]
    away.host(), Worker(away, "a")
    for stem, target in ("starts", {"kind": "a"}), ("sends", {"relay": "relay"}):
        schedule = admin_pb2.Schedule(name=shards.name(AWAY, stem), cron="* * * * *", missed="all", **target)
        away.ask(admin_pb2.AddScheduleRequest(schedule=schedule))
    shards.wait(seconds=600)
    places = [(shard_of(key[1:].decode(), 3), bench.shard) for bench in shards for key in bench.stored(keys.TASK)]
    assert (len(places), set(places)) == (10, {(0, 0), (1, 1), (2, 2)})
    assert shards[HOME].nodes()["a"].backlog == 10


def crews(shards, counts, **settings):
    """A host on each shard, with that many tasks."""
    workers = [Worker(bench, "a", **settings) for bench in shards]
    for bench, count in zip(shards, counts, strict=True):
        for n in range(count):
            start(bench, shards.name(bench.shard, f"t{n}-"))
    shards.carry()
    return workers


def finish_one(shards, worker):
    worker.complete(id := next(iter(worker.listen())))
    del worker.orders[id]
    shards.carry()


def running(workers):
    return [len(worker.listen()) for worker in workers]


def test_one_permit_goes_round_the_shards_that_want_it(shards):
    workers, turns = crews(shards, [3, 3, 3], max_running=1), []
    for _ in range(9):
        counts = running(workers)
        assert sum(counts) == 1
        turns.append(counts.index(1))
        finish_one(shards, workers[turns[-1]])
    assert [set(turns[at : at + 3]) for at in (0, 3, 6)] == [{0, 1, 2}] * 3


@pytest.mark.parametrize("busy", range(3))
def test_one_shard_may_have_every_permit_and_gives_up_the_next_that_comes_free(shards, busy):
    workers, other = crews(shards, [9 * (shard == busy) for shard in range(3)], max_running=4), (busy + 1) % 3
    assert running(workers)[busy] == 4
    start(shards[other], id := shards.name(other))
    shards.carry()
    assert (running(workers)[other], causes(shards[other], id)) == (0, ["max_running"])
    finish_one(shards, workers[busy])
    assert (running(workers)[busy], running(workers)[other]) == (3, 1)


def test_a_shard_with_no_permit_does_not_wait_for_long_tasks_while_short_ones_end(shards):
    workers = crews(shards, [2, 0, 0], max_running=3)
    start(shards[1], shards.name(1, "first"), shards.name(1, "second"))
    shards.carry()
    start(shards[2], shards.name(2))
    shards.carry()
    assert running(workers) == [2, 1, 0]
    finish_one(shards, workers[1])
    assert running(workers) == [2, 0, 1]


def test_a_shard_whose_host_has_gone_gives_its_permits_up(shards):
    workers = crews(shards, [1, 1, 0], max_running=1)
    holder = running(workers).index(1)
    shards[holder].restart()
    shards.wait()
    assert running(workers)[1 - holder] == 1


def test_a_changed_limit_holds_in_total(shards):
    for worker in crews(shards, [4, 4, 4], max_running=6):
        worker.peer.leave()
    for most, expected in (2, 2), (None, 12):
        for bench in shards:
            Worker(bench, "a", max_running=most)
        shards.carry()
        for bench in shards:
            bench.restart()
        workers = [Worker(bench, "a", max_running=most) for bench in shards]
        shards.carry()
        assert sum(running(workers)) == expected


def test_starts_are_spaced_over_all_shards_at_the_full_rate(shards):
    workers = crews(shards, [2, 2, 2], max_starts_per_second=1, max_running=10)
    for second in range(1, 7):
        assert sum(running(workers)) == second
        if second == 3:
            assert running(workers) == [1, 1, 1]
            assert [causes(bench, "a")[0] for bench in shards] == ["rate_limit"] * 3
        shards.wait(seconds=1)


def test_a_kind_without_limits_sends_no_letters(shards):
    assert running(crews(shards, [2, 2, 2])) == [2, 2, 2]
    assert [bench.stored(keys.PERMITS) for bench in shards] == [[], [], []]
    assert not any(each.sent_bytes for bench in shards for each in bench.core.world.correspondence.values())


@pytest.mark.parametrize(("settings", "room"), [({}, 7), ({"max_starts_per_second": 1000}, 0)])
def test_an_outcome_says_how_many_more_tasks_are_sure_to_start_at_once(shards, settings, room):
    worker, session = Worker(shards[0], "a", slots=8, **settings), shards[0].session()
    ids = [shards.name(0, "first"), shards.name(0, "second")]
    session.send(*ids, verb=client_pb2.VERB_EXECUTE, kind="a", ids=ids)
    shards.wait(seconds=1)
    worker.complete(ids[0])
    assert [dict(response.task_room) for response in session.hear() if response.answered] == [{"a": room}]
