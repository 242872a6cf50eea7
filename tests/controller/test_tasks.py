"""Moments in the life of tasks that are too narrow to leave to the simulator's seeds, and malformed messages."""

import json
from random import Random

import pytest

from support.bench_worker import POINT, Worker
from tasuki_controller.core import keys
from tasuki_proto import limits
from tasuki_proto.v1 import client_pb2
from tasuki_proto.v1 import task_pb2 as pb
from tasuki_testkit.simulator.tasks import audits


def start(bench, id, kind="a", **fields):
    bench.session().send(id, verb=client_pb2.VERB_START_TASK, kind=kind, ids=[id], **fields)


def spawn(id, kind="a", what=pb.ACT_KIND_SPAWN, **fields):
    return pb.Act(kind=what, id=id, name=kind, value=b"0", **fields)


def status(bench, id):
    view = bench.ask(client_pb2.GetTaskRequest(id=id)).json
    return json.loads(view)["status"] if view else None


def test_a_task_that_was_marked_as_it_ran_waits_for_its_children_after_a_restart(bench):
    worker = Worker(bench, "a")
    start(bench, "owner")
    worker.act("owner", spawn("child"))
    bench.ask(client_pb2.AbortTaskRequest(id="owner"))

    bench.restart()
    worker = Worker(bench, "a")
    assert list(worker.listen()) == ["child"]
    worker.say("child", next=pb.NEXT_KIND_ABORTED)
    assert worker.listen()["owner"].abort


def test_a_task_runs_when_a_child_of_another_kind_is_orphaned_for_want_of_a_fit_host(bench):
    worker = Worker(bench, "a", "b")
    start(bench, "owner")
    wait = {"next": pb.NEXT_KIND_WAIT_ALL, "value": POINT, "park": pb.Park(on=["child"])}
    worker.act("owner", spawn("child", "b", version=2), **wait)
    assert status(bench, "child") == "blocked"

    bench.ask(client_pb2.AbortTaskRequest(id="child", force=True))
    assert (status(bench, "child"), status(bench, "owner")) == ("orphaned", "running")


def test_tasks_that_only_a_busy_host_can_run_cost_no_turns(bench):
    bench.restart(work_inputs=1)
    Worker(bench, "a")
    Worker(bench, "a", version=2, slots=1)
    start(bench, "first", version=2)
    session = bench.session()
    submit = client_pb2.Submit(first_ticket=1, verb=client_pb2.VERB_START_TASK, kind="a", bodies=[b"0"], ids=["second"])
    turn = bench.core.turn([(session.number, client_pb2.SessionRequest(submits=[submit]))], bench.now_ms)
    assert turn.wake_at_ms > bench.now_ms


def test_a_task_with_an_expired_id_is_in_the_conversation_that_outlived_the_first(bench):
    worker = Worker(bench, "a", retention_seconds=0)
    start(bench, "x")
    worker.act("x", spawn("free", what=pb.ACT_KIND_START, background=True), next=pb.NEXT_KIND_COMPLETE, value=b"0")
    bench.wait(seconds=2)
    assert status(bench, "x") is None

    start(bench, "x")
    waiter = bench.peer()
    waiter.say(client_pb2.WaitIdleRequest(conversation="task:x"))
    assert waiter.hear() == []
    bench.session().send("note", verb=client_pb2.VERB_APPEND, conversation="task:x", name="said")
    worker.complete("free")
    bench.wait(seconds=2)
    assert bench.ask(client_pb2.ReadEntriesRequest(conversation="task:x")).page.kinds == ["said"]


def test_a_commit_that_follows_an_abandoned_one_gets_the_turn(bench):
    worker = Worker(bench, "a")
    for id in "holder", "hasty":
        start(bench, id, conversation="talk")
    stale = pb.Effects(reads={"name": 7})
    assert worker.say("holder", effects=stale).verdict == pb.VERDICT_CONFLICT
    assert worker.say("hasty", effects=stale) is worker.say("hasty", effects=stale) is None

    worker.complete("holder")
    assert [reply.serial for reply in worker.replies if reply.verdict == pb.VERDICT_CONFLICT] == [1, 3]


def test_cells_that_start_one_id_as_two_kinds_at_once_do_not_both_commit(bench):
    Worker(bench, "a", "b")
    host = bench.host()
    bench.session().send("x", "y")
    starts = [spawn("id", kind, pb.ACT_KIND_START, at=at) for at, kind in enumerate("ab")]
    host.finish(*host.work(), acts=starts)
    assert bench.output() == ["x"]
    [letter] = bench.ask(client_pb2.ListDeadLettersRequest(relay="relay")).dead_letters
    assert letter.error.code == "input.id_conflict"


@pytest.mark.parametrize("target", ["task", "child"])
def test_one_commit_cannot_pass_the_limit_on_the_names_of_signals(bench, target):
    worker = Worker(bench, "a")
    start(bench, "task")
    names = map(str, range(limits.SIGNAL_NAMES + 1))
    signals = [pb.Act(kind=pb.ACT_KIND_SIGNAL, id=target, name=name, value=b"0") for name in names]
    assert worker.act("task", spawn("child"), *signals).error.code == "limit.exceeded"
    assert worker.act("task", spawn("child"), *signals[1:], signals[1]).verdict == pb.VERDICT_DONE


def test_a_task_with_a_full_buffer_still_gets_the_signal_that_it_waits_for(bench, monkeypatch):
    monkeypatch.setattr(limits, "SIGNAL_NAMES", 1)
    worker = Worker(bench, "a")
    start(bench, "task")
    worker.say("task", next=pb.NEXT_KIND_RECEIVE, value=POINT, park=pb.Park(on=["wanted"]))
    for name in "other", "wanted":
        bench.session().send("payload", verb=client_pb2.VERB_SIGNAL, ids=["task"], name=name)
    assert worker.listen()["task"].signal_name == "wanted"


IDS = ["", "t0", "t1", "t2", "t3", "t4", "t5", "x" * 2000]
NAMES = ["", "a", "a", "a", "b", "relay", "tasuki.call", "x" * 2000]
CONVERSATIONS = ["", "", "talk", "task:t0", "task:", "x" * 2000]
VALUES = [b"", b"0", b"0", POINT, POINT, b"\xff", b"{", b"[" * 5000, b'{"_tag":7}']
NUMBERS = [0, 0, 1, 50, 2**52, 2**63 - 1]


def wild_op(random):
    pick = random.choice
    acts = [
        pb.Act(kind=random.randrange(8), id=pick(IDS), name=pick(NAMES), value=pick(VALUES), version=pick((0, 0, 9)))
        for _ in range(pick((0, 0, 1, 1, 3)))
    ]
    for act in acts[: pick((0, 0, 1))]:
        act.background, act.conversation, act.output = pick((True, False)), pick(CONVERSATIONS), pick(NAMES)
    named = [pb.NamedValue(name=pick(NAMES), value=pick(VALUES))]
    limit = pick(({}, {"after_ms": pick(NUMBERS)}, {"until_ms": -pick(NUMBERS)}))
    return {
        "kind": pick((pb.TASK_OP_KIND_COMMIT, pb.TASK_OP_KIND_COMMIT, random.randrange(10))),
        "next": random.randrange(11),
        "value": pick(VALUES),
        "park": pb.Park(on=random.sample(IDS, pick((0, 1, 2))), **limit),
        "effects": pb.Effects(acts=acts, entries=named, writes=named[: pick((0, 1))]),
        "last": pick((True, False, False)),
        "name": pick(NAMES),
        "start": pick(NUMBERS),
    }


@pytest.mark.parametrize("seed", range(12))
def test_wild_ops_and_submits_are_refused_whole_or_cut_off(bench, seed):
    random, worker = Random(seed), None
    pick, verbs = random.choice, [client_pb2.VERB_START_TASK] * 4 + list(client_pb2.Verb.values())[-5:]
    bench.restart(cached_tasks=0, line_tasks=1, tail_bytes=0, work_inputs=2)
    bench.host()
    for _ in range(150):
        if worker is None or worker.peer.error:
            worker = Worker(bench, "a", "b", retention_seconds=0)
        fields = {"kind": pick(NAMES), "name": pick(NAMES), "conversation": pick(CONVERSATIONS)}
        bench.session().send("", verb=pick(verbs), ids=[pick(IDS)], bodies=[pick(VALUES)], **fields)
        if running := [id for id in worker.listen() if status(bench, id) == "running"]:
            before = set(bench.stored(keys.TASK, keys.INBOX_SEGMENT)), entries(bench)
            reply = worker.say(pick(running), **wild_op(random))
            if worker.peer.error or (reply and reply.HasField("error")):
                assert (set(bench.stored(keys.TASK, keys.INBOX_SEGMENT)), entries(bench)) == before
        if random.random() < 0.2:
            bench.ask(client_pb2.AbortTaskRequest(id=pick(IDS), force=pick((True, False))))
            bench.wait(seconds=6)
        audits.credits_balance(bench.core.world)
        audits.tasks_are_whole(bench.disk.data, bench.core.world)


def entries(bench):
    return [key for key in bench.stored(keys.CONVERSATION_PART) if key[9:10] != b"r"]
