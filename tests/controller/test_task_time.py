"""Tasks and schedules, with the clock and the host in the test's hands."""

import json
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tasuki_controller.core import keys
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2
from tasuki_proto.v1 import task_pb2 as pb

NEW_YORK = ZoneInfo("America/New_York")
CHECKPOINT = b'{"_tag":"A"}'


def task_host(bench, **settings):
    return bench.host(host_pb2.Hello(name="host", kinds=[pb.Kind(name="job", version=1, **settings)]))


def reserves(host):
    return [order for response in host.hear() for order in response.reserves]


def commit(order, next=pb.NEXT_KIND_COMPLETE, value=b"1", **fields):
    adopted = b"" if order.checkpoint else CHECKPOINT
    return pb.TaskOp(
        lease=order.lease,
        serial=1,
        kind=pb.TASK_OP_KIND_COMMIT,
        adopted_checkpoint=adopted,
        next=next,
        value=value,
        last=True,
        **fields,
    )


def schedule_from(bench, moment, cron, **options):
    bench.now_ms = round(moment.timestamp() * 1000)
    bench.restart()
    task_host(bench).leave()
    schedule = admin_pb2.Schedule(name="s", cron=cron, kind="job", timezone=NEW_YORK.key, **options)
    assert bench.ask(admin_pb2.AddScheduleRequest(schedule=schedule)) == admin_pb2.AddScheduleResponse()


def local_ticks(bench):
    ticks = (datetime.fromisoformat(key[1:].decode().removeprefix("s@")) for key in bench.stored(keys.TASK))
    return [f"{tick.astimezone(NEW_YORK):%d %H:%M %Z}" for tick in sorted(ticks)]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("start", "cron", "expected"),
    [
        ((3, 7), "30 2 * * *", ["07 02:30 EST", "08 03:00 EDT", "09 02:30 EDT"]),
        ((10, 31), "30 1 * * *", ["31 01:30 EDT", "01 01:30 EDT", "02 01:30 EST"]),
    ],
)
def test_a_daily_schedule_runs_once_a_day_as_the_clocks_change(bench, start, cron, expected, restarts):
    schedule_from(bench, datetime(2026, *start, tzinfo=NEW_YORK), cron, missed="all")
    for _ in range(3 * 24 * 3):
        bench.wait(seconds=1200)
        if restarts:
            bench.restart()
    assert local_ticks(bench) == expected


def test_an_hourly_schedule_follows_the_real_clock_through_the_repeated_hour(bench):
    schedule_from(bench, datetime(2026, 11, 1, tzinfo=NEW_YORK), "30 * * * *")
    for _ in range(4):
        bench.wait(hours=1)
    assert local_ticks(bench) == ["01 00:30 EDT", "01 01:30 EDT", "01 01:30 EST", "01 02:30 EST"]


@pytest.mark.parametrize(("missed", "hours"), [("latest", [5, 6]), ("all", [1, 2, 3, 4, 5, 6]), ("skip", [6])])
def test_ticks_that_pass_while_the_controller_is_down_follow_the_policy(bench, missed, hours):
    schedule_from(bench, datetime(2026, 6, 1, tzinfo=NEW_YORK), "0 * * * *", missed=missed)
    bench.now_ms += timedelta(hours=5, minutes=30) // timedelta(milliseconds=1)
    bench.restart(page_records=2)
    bench.turn()
    bench.wait(seconds=1800)
    assert local_ticks(bench) == [f"01 0{hour}:00 EDT" for hour in hours]


def test_adding_a_schedule_again_neither_loses_nor_repeats_a_tick(bench):
    schedule_from(bench, datetime(2026, 6, 1, tzinfo=NEW_YORK), "0 * * * *")
    [listed] = bench.ask(admin_pb2.ListSchedulesRequest()).schedules
    for _ in range(4):
        bench.now_ms += 1_800_000
        bench.ask(admin_pb2.AddScheduleRequest(schedule=listed.schedule))
    bench.ask(admin_pb2.RemoveScheduleRequest(name="s"))
    bench.wait(hours=2)
    assert local_ticks(bench) == ["01 01:00 EDT", "01 02:00 EDT"]


def test_a_schedule_keeps_the_version_of_its_input_for_a_later_one_to_migrate(bench):
    schedule_from(bench, datetime(2026, 6, 1, tzinfo=NEW_YORK), "0 * * * *")
    newer = bench.host(host_pb2.Hello(name="host", kinds=[pb.Kind(name="job", version=2)]))
    bench.wait(hours=1)
    assert [order.version for order in reserves(newer)] == [1]


def start(session, ids):
    session.send(*ids, verb=client_pb2.VERB_START_TASK, relay="", kind="job", ids=ids)


def test_a_finished_task_is_kept_for_seven_days(bench):
    host = task_host(bench)
    start(bench.session(), ["x"])
    host.say(host_pb2.AttachRequest(task_ops=map(commit, reserves(host))))
    bench.wait(hours=7 * 24 - 1)
    assert bench.stored(keys.TASK)
    bench.wait(hours=2)
    assert not bench.stored(keys.TASK)


def test_a_commit_that_is_sent_twice_applies_once(bench):
    host = task_host(bench)
    start(bench.session(), ["x"])
    noted = pb.Effects(entries=[pb.NamedValue(name="note", value=b"1")])
    op = commit(*reserves(host), pb.NEXT_KIND_GOTO, b'{"_tag":"B"}', effects=noted)
    host.say(host_pb2.AttachRequest(task_ops=[op, op]))
    assert bench.ask(client_pb2.ReadEntriesRequest(conversation="task:x")).page.kinds == ["note"]


@pytest.mark.slow
def test_storage_levels_off_while_an_old_parent_still_waits_for_its_children(bench):
    host, session = task_host(bench, retention_seconds=60), bench.session()
    start(session, ["parent"])
    spawns = pb.Effects(acts=[pb.Act(kind=pb.ACT_KIND_SPAWN, id=id, name="job", value=b"1") for id in "ab"])
    waiting = commit(*reserves(host), pb.NEXT_KIND_WAIT_ALL, CHECKPOINT, effects=spawns, park=pb.Park(on="ab"))
    host.say(host_pb2.AttachRequest(task_ops=[waiting]))
    early, late = reserves(host)
    host.say(host_pb2.AttachRequest(task_ops=[commit(early, value=b'"early"')]))

    used = pb.Effects(entries=[pb.NamedValue(name="note", value=b"1")], writes=[pb.NamedValue(name="n", value=b"1")])
    sizes, weights = [], []
    for round in range(100):
        start(session, [f"{round}-{n}" for n in range(1000)])
        ops = [commit(order, effects=None if n % 10 else used) for n, order in enumerate(reserves(host))]
        host.say(host_pb2.AttachRequest(task_ops=ops))
        bench.wait(seconds=20)
        sizes.append(len(bench.disk.data))
        weights.append(sum(map(len, bench.disk.data.values())))
    assert max(sizes[50:]) <= max(sizes[:10]) + 10
    # Ids and numbers get a little longer.
    assert max(weights[50:]) <= 1.1 * max(weights[:10])

    host.say(host_pb2.AttachRequest(task_ops=[commit(late, value=b'"late"')]))
    *fragments, parent = reserves(host)
    assert [json.loads(each)["result"] for part in fragments for each in part.outcomes] == ["early", "late"]
    host.say(host_pb2.AttachRequest(task_ops=[commit(parent)]))
    for _ in range(3):
        bench.wait(hours=1)
    assert not bench.stored(keys.TASK, keys.TASK_PART, keys.CONVERSATION, keys.CONVERSATION_PART, keys.LINE)
