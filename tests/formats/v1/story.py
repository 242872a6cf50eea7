"""How the directory of format 1 was filled, what can be read from it, and how its unfinished work must end."""

from datetime import timedelta

from formats.stage import RawSession
from formats.v1.app import LARGE, START, build
from support.embedded import collect, refused, states_of, values_of
from tasuki.client.uploads import Chunk, Upload
from tasuki_proto.v1 import client_pb2 as pb

START_MS = int(START.timestamp()) * 1000
# The clock when the directory was copied.
END = START + timedelta(seconds=10)

FORMS = "guarded", "untyped", "typed", "ordinary"
NODES = {"values": FORMS, "sums": ["add"], "seeded": ["add"], "forked": ["add"], "strict": ["strict"]}
NODES |= {"reminders": [], "windows": ["count"], "sessions": ["visits"], "orders": ["reserve"]}
FATES = "shipped", "refunded", "slow", "slow refund", "stuck", "in doubt"
JOBS = {
    "done": {"note": LARGE},
    "failed": {"fail": "as asked"},
    "asleep": {"sleep": 7200, "note": LARGE},
    "listening": {"signal": "go"},
    "impatient": {"signal": "go", "timeout": 600},
    "woken": {"signal": "go", "calls": True},
    "watcher": {"on": ["asleep", "done"]},
    "parent": {"spawn": {"quick": {}, "slow": {"calls": True}}},
    "hasty": {
        "spawn": {"doomed": {"fail": "as asked"}, "sibling": {"sleep": 7200, "calls": True}},
        "policy": "fail_fast",
    },
    "aborted": {"spawn": {"leaf": {"calls": True}}},
    "caller": {"call": ["forked", {"key": "task", "n": 30, "calls": True}]},
}
SESSION = b"a raw session id"
SUBMITS = [
    pb.Submit(first_ticket=1, verb=pb.VERB_SEND, relay="sums", bodies=[b'{"key":"raw","n":40}']),
    pb.Submit(first_ticket=2, verb=pb.VERB_CALL, relay="sums", output="out", bodies=[b'{"key":"raw","n":41}']),
    pb.Submit(
        first_ticket=3,
        verb=pb.VERB_CALL,
        relay="forked",
        output="out",
        bodies=[b'{"key":"raw","n":42,"calls":true}'],
        traceparents={0: "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"},
    ),
]


async def load(h, count):
    upload, bodies = (
        Upload(h.operations.connection, "sums"),
        [b'{"key":"file","n":%d}' % (50 + n) for n in range(count)],
    )
    await upload.push(Chunk(bodies, source=pb.Source(name="a file", position=count, mark=b"a mark")))
    await upload.finish()


async def fill_tables(h, outside):
    """What this stores goes into an SST file."""
    await h.call("values", {"key": "snapshot", "put": True})
    await h.admin.compact_relay("values")
    await h.advance_clock(0)
    await h.call("values", {"key": "log", "put": True})

    await h.create_relay("sums", "seeded", {"add": {"a": {"total": 100}, "b": {"total": 200}}})
    await h.call("seeded", {"key": "a", "n": 20})
    await h.create_relay("sums", "deleted", {"add": {"a": {"total": 300}}})
    await h.admin.pause_relay("seeded")
    await h.send("seeded", {"key": "b", "n": 21})

    await h.send("sums", {"key": "a", "n": 1}, id="sent")
    await h.call("sums", {"key": "a", "n": 2}, id="called")
    await h.send_many("sums", [{"key": "a", "n": 3, "refuse": True}, {"n": 4}])
    await load(h, 2)
    await h.drain("sums")
    await collect(h.read("sums", reader="reader"))

    timers = {f"many {n:02}": [1000 + n, "x" * 40] for n in range(10)}
    await h.send("reminders", {"key": "many", "timers": timers | {"large": [2000, LARGE]}})
    await h.send("reminders", {"key": "one", "timers": {"small": [500, 7]}})

    await h.send_many("sessions", [{"key": "a", "at": 1000}, {"key": "a", "at": 9000}])

    for fate in FATES:
        order = {"item": "tea", "fate": fate, "note": LARGE if fate == "slow refund" else ""}
        await h.start_run("orders", order, id=fate, deadline_seconds=86400)
    await h.start_run("orders", {"item": "tea", "fate": "slow"}, id="late", deadline_seconds=600)

    for id, input in JOBS.items():
        await h.start("job", input, id=id, conversation="talk", background=id == "listening")
    await h.append("talk", "remark", {"from": "a client"})
    await h.admin.add_schedule(
        "daily", "30 9 * * *", kind="double", input=4, timezone="Asia/Tokyo", conversation="ticks"
    )
    await h.advance_clock(0)


async def fill_log(h, outside):
    """What this stores is only in the write-ahead log. It adds to, replaces and deletes what is in the SST file."""
    await h.crash(build(outside, doubles=False))
    await h.call("values", {"key": "snapshot", "put": True})
    await h.start("double", 21, id="queued")
    await h.admin.delete_relay("deleted")

    await h.send_many("sums", [{"key": "slow", "n": 1000 + n, "calls": True} for n in range(40)])
    await h.send_many("sums", [{"key": f"other {n}", "n": 2000 + n} for n in range(40)])
    await h.send_many("strict", [{"keys": ["free", "held"], "n": 1}, {"keys": ["held"], "n": 2}])
    await h.send("reminders", {"key": "failing", "timers": {"retried": [1, None]}})

    await h.send_many("windows", [{"key": "a", "at": 1000}, {"key": "a", "at": 2000}])
    await h.advance_clock(0)
    await h.send_many("windows", [{"key": "slow", "at": 3000}, {"key": "a", "at": 4000}, {"key": "a", "at": 12_000}])
    await h.advance("windows", 15_000)
    await h.admin.pause_relay("sessions")
    await h.send("sessions", {"key": "a", "at": 18_000})
    await h.advance("sessions", 30_000)

    await h.signal("woken", "go", LARGE)
    await h.signal("listening", "other", 1, dedupe_id="once")
    await h.signal("asleep", "unread", LARGE)
    await h.abort("aborted")
    RawSession(h, SESSION, received=0).submit(SUBMITS)
    await h.advance_clock(END - h.now)


async def read(h):
    ids = [*JOBS, "queued", "quick", "slow", "doomed", "sibling", "leaf"]
    return {
        "states": {f"{relay}/{node}": await collect(h.cells(relay, node)) for relay in NODES for node in NODES[relay]},
        "outputs": {relay: await collect(h.read(relay)) for relay in NODES},
        "dead letters": await collect(h.dead_letters("sums")),
        "runs": {id: await h.get_run("orders", id) for id in (*FATES, "late")},
        "tasks": {id: await h.get(id) for id in ids},
        "entries": await collect(h.entries("talk")),
        "conversation": await h.conversation_state("talk"),
        "schedules": await h.admin.schedules(),
    }


async def finish(h, outside):
    """Bring the outside service up, do what an operator would, and check how everything ends."""
    outside.is_up = True
    await h.crash(build(outside))
    session = RawSession(h, SESSION, received=1)
    session.submit(SUBMITS)
    for relay in "seeded", "sessions":
        await h.admin.resume_relay(relay)
    await h.admin.release_cell("strict", "strict", "held")
    await h.admin.retry_run("orders", "stuck")
    await h.advance_clock(timedelta(hours=3))
    assert session.answers() == {2: [81], 3: ["echo", 42]}
    for check in values_are_whole, inputs_count_once, timers_fire, runs_end, tasks_end:
        await check(h)


async def values_are_whole(h):
    for key, count in ("log", 1), ("snapshot", 2):
        answers = await h.call("values", {"key": key})
        assert {form: held for answer in answers for form, held in answer.items()} == dict.fromkeys(
            FORMS, [True] * count
        )


async def inputs_count_once(h):
    await h.send("sums", {"key": "a", "n": 1}, id="sent")
    assert await h.call("sums", {"key": "a", "n": 2}, id="called") == [3]
    with refused("input.id_conflict"):
        await h.send("sums", {"key": "a", "n": 5}, id="sent")
    with refused("relay.not_found"):
        await h.send("deleted", {"key": "a", "n": 5})
    await load(h, 3)
    assert await h.redrive("sums", [letter.id async for letter in h.dead_letters("sums") if letter.key == "a"]) == 1

    slow = [sum(range(1000, 1001 + n)) for n in range(40)]
    totals = {"a": 6, "file": 153, "raw": 81, "slow": slow[-1]} | {f"other {n}": 2000 + n for n in range(40)}
    assert await states_of(h, "sums", "add") == {key: {"total": total} for key, total in totals.items()}
    unread = await collect(h.read("sums", reader="reader"))
    assert unread[0].offset == 4
    assert [record.value for record in unread if record.key == "slow"] == slow
    assert await states_of(h, "seeded", "add") == {"a": {"total": 120}, "b": {"total": 221}}
    assert await states_of(h, "strict", "strict") == {"free": {"total": 1}, "held": {"total": 3}}


async def timers_fire(h):
    due = {"retried": (1, None), "small": (500, 7), "large": (2000, LARGE)}
    due |= {f"many {n:02}": (1000 + n, "x" * 40) for n in range(10)}
    fired = sorted([name, START_MS + 1000 * seconds, payload] for name, (seconds, payload) in due.items())
    assert sorted(await values_of(h, "reminders")) == fired

    async def counts():
        return sorted((window["key"], window["value"]) for window in await values_of(h, "windows"))

    assert await counts() == [("a", 3), ("slow", 1)]
    await h.advance("windows", 20_000)
    assert await counts() == [("a", 1), ("a", 3), ("slow", 1)]
    assert [(window["key"], window["value"]) for window in await values_of(h, "sessions")] == [("a", 3)]


async def runs_end(h):
    for id in *FATES, "late":
        outcome, charge = await h.wait_run("orders", id), f"charge of {id}"
        undone = [(step.node, step.outputs) for step in outcome.history if step.action == "compensate"]
        if id in ("shipped", "slow"):
            assert (outcome.status, outcome.outputs, undone) == ("completed", [charge], [])
        else:
            assert outcome.status == "compensated"
            assert outcome.error.code == {"late": "run.deadline", "in doubt": "handler.failed"}.get(
                id, "handler.non_retryable"
            )
            assert undone == [("pack", ["unpacked"]), ("charge", [charge]), ("reserve", [])]
        assert [doubt.reconciled for doubt in outcome.in_doubt] == [True] * (id == "in doubt")
    assert await states_of(h, "orders", "reserve") == {"tea": {"total": 2}}


async def tasks_end(h):
    await h.signal("listening", "go", "at last")
    results = {
        "queued": 42,
        "done": {"note": LARGE},
        "asleep": {"memo": True, "note": LARGE},
        "listening": {"memo": True, "signal": "at last"},
        "impatient": {"memo": True, "timed_out": True},
        "woken": {"signal": LARGE},
        "slow": {},
        "watcher": {"memo": True, "results": ["completed", "completed"]},
        "parent": {"memo": True, "results": ["completed", "completed"]},
        "hasty": {"memo": True, "results": ["failed", "aborted"]},
        "caller": {"memo": True, "results": [["echo", 30]]},
    }
    assert {id: (await h.wait(id)).result for id in results} == results
    await h.wait_idle("talk", background=True)
    aborted = [entry.data async for entry in h.entries("talk") if entry.kind == "aborted"]
    assert sorted(aborted) == ["aborted", "leaf", "sibling"]
    assert aborted.index("leaf") < aborted.index("aborted")
    assert (await h.admin.kinds())["double"].tasks["completed"] == 2
