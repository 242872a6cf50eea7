"""The checks can fail. Each workload runs without faults, and its evidence is then doctored in one way at a time."""

import asyncio
from copy import deepcopy

import pytest

from chaos import evidence, history, rules, settling
from chaos.actor import Actor
from chaos.app import app
from chaos.history import ACKNOWLEDGED, IN_DOUBT, REFUSED, Op
from chaos.workloads import WORKLOADS
from support import orders_app
from support.gateway import Gateway
from tasuki import SyncClient

DOCTORS = {workload.NAME: [] for workload in WORKLOADS}


def doctor(workload, anomaly):
    """The function changes the evidence so that the checks must report a line that starts with `anomaly`."""
    return lambda function: DOCTORS[workload].append((function, anomaly)) or function


def answered(known, verb):
    return [op for op in known.ops if op.verb == verb and op.ok]


def add_op(known, verb, result, **args):
    """One that began after all the others had ended."""
    time = max(op.ended for op in known.ops if op.ok) + 1
    known.ops.append(Op(9, 1, time, verb, args, time + 1, ACKNOWLEDGED, result))


def swap_first(items, belongs):
    a, b = [index for index, item in enumerate(items) if belongs(item)][:2]
    items[a], items[b] = items[b], items[a]


@doctor("ledger", "lost: at payers")
def lose_a_debit(known):
    known.found["records"]["payers"].pop()


@doctor("ledger", "lost: at payees")
def lose_a_value_on_its_edge(known):
    known.found["records"]["payees"].pop()


@doctor("ledger", "doubled: at payees")
def both_apply_and_dead_letter(known):
    known.found["letters"].append(["payees", known.found["records"]["payees"][0]["value"]["id"], "host.died"])


@doctor("ledger", "invented: at payers")
def apply_what_nobody_sent(known):
    known.found["records"]["payers"][0]["value"]["id"] = -1


@doctor("ledger", "reordered: at k0")
def swap_two_inputs(known):
    swap_first(known.found["records"]["payers"], lambda record: record["key"] == "k0")


@doctor("ledger", "reordered: the payments from")
def reverse_an_edge(known):
    known.found["records"]["payees"].reverse()


@doctor("ledger", "wrong: the state of payers k0")
def keep_a_failed_attempts_change(known):
    known.found["states"]["payers"]["k0"]["count"] += 1


@doctor("ledger", "wrong: record 1 of payees")
def miscount(known):
    known.found["records"]["payees"][0]["value"]["total"] += 1


@doctor("ledger", "changed: call")
def change_an_answer(known):
    answered(known, "call")[0].result[0]["count"] += 1


@doctor("ledger", "changed: follow")
def skip_a_record(known):
    answered(known, "follow")[0].result.pop(0)


@doctor("ledger", "changed: state")
def read_what_never_committed(known):
    add_op(known, "state", {"count": 1000, "total": 1}, node="payers", key="k0")


@doctor("ledger", "stale: state")
def read_nothing_after_a_call(known):
    known.ops = [op for op in known.ops if op.verb not in ("state", "drain")]
    call = next(op for op in answered(known, "call") if op.args["output"] == "out")
    add_op(known, "state", None, node="payees", key=call.args["value"]["payee"])


@doctor("ledger", "stale: state")
def drain_too_soon(known):
    known.ops = [op for op in known.ops if op.verb not in ("state", "follow")]
    add_op(known, "drain", None)
    add_op(known, "state", None, node="payers", key="k0")


@doctor("ledger", "unstable key")
def retry_with_another_key(known):
    known.attempts.append([known.attempts[0][0], "another"])


@doctor("ledger", "shared key")
def reuse_a_key(known):
    known.attempts.append(["other work", known.attempts[0][1]])


@doctor("ledger", "refused: send")
def expire_a_session(known):
    op = answered(known, "send")[0]
    op.status, op.result = REFUSED, "session.expired"


@doctor("purses", "lost: coin")
def lose_a_payout(known):
    known.found["payouts"].remove(next(each for each in known.found["payouts"] if each[0] == "all"))


@doctor("purses", "wrong: purse 1 ")
def bring_back_a_deleted_cell(known):
    known.found["purses"].setdefault("1", {"coins": []})["coins"].insert(0, 1)


@doctor("purses", "wrong: the bank's all")
def bank_twice(known):
    known.found["bank"]["all"]["payouts"] += 1


@doctor("alarms", "lost: timer")
def fire_nothing(known):
    known.found["firings"].clear()


@doctor("alarms", "doubled: timer")
def fire_twice(known):
    known.found["firings"].append(known.found["firings"][0])


@doctor("alarms", "early: timer")
def fire_early(known):
    known.found["firings"][0][2] = known.found["firings"][0][1] - 1


@doctor("alarms", "wrong: timer")
def fire_a_cancelled_timer(known):
    op = answered(known, "cancel")[0]
    [setting] = [each for each in known.ops if each.args.get("set") == op.args["cancel"]]
    op.result = setting.args["at"] - 1
    known.found["firings"].append([*op.args["cancel"], setting.args["at"], setting.args["at"]])


@doctor("windows", "lost: in tumbling")
def leave_a_window_open(known):
    known.found["windows"]["tumbling"].pop()


@doctor("windows", "doubled: in sessions")
def close_a_window_twice(known):
    known.found["windows"]["sessions"].append(known.found["windows"]["sessions"][0])


@doctor("windows", "reordered: the windows of sliding")
def close_windows_backwards(known):
    known.found["windows"]["sliding"].reverse()


@doctor("windows", "reordered: event")
def accept_out_of_order(known):
    swap_first(known.found["accepted"], bool)


def run_that(known, status, error=None):
    return next(run for run in known.found["runs"].values() if (run["status"], run["error"]) == (status, error))


@doctor("orders", "lost: run")
def lose_a_run(known):
    known.found["runs"].popitem()


@doctor("orders", "wrong: the history of")
def unwind_forwards(known):
    swap_first(run_that(known, "compensated", "ship.no_carrier")["history"], lambda step: step["action"] != "run")


@doctor("orders", "stuck: order")
def stop_an_unwind(known):
    run_that(known, "compensated", "ship.no_carrier")["status"] = "stuck"


@doctor("orders", "changed: cancel_run")
def complete_a_cancelled_run(known):
    add_op(known, "cancel_run", True, id=run_that(known, "completed")["id"])


@doctor("orders", "changed: run")
def change_an_outcome(known):
    answered(known, "run")[0].result["ended_at_ms"] += 1


@doctor("orders", "doubled: the charge for")
def charge_twice(known):
    known.found["charges"].append(known.found["charges"][0])


@doctor("orders", "wrong: the money kept for")
def forget_a_refund(known):
    next(each for each in known.found["charges"] if each["refunded"])["refunded"] = False


@doctor("orders", "wrong: the stock taken of")
def release_twice(known):
    next(iter(known.found["stock"].values()))["left"] += 1


@doctor("orders", "unstable key")
def ask_again_with_another_key(known):
    known.found["requests"].append([*known.found["requests"][0][:2], "another"])


@doctor("crews", "lost: task")
def commit_an_input_without_its_task(known):
    known.found["crews"].popitem()


@doctor("crews", "wrong: the counter of")
def lose_an_update(known):
    known.found["counters"]["team0"] -= 1


@doctor("crews", "doubled: the entry of")
def commit_twice(known):
    known.found["worked"]["team0"] *= 2


@doctor("crews", "wrong: in paid")
def send_twice(known):
    known.found["counts"]["paid"]["team0"] += 1


def entries_of(known, kind):
    return [entry for each in known.found["entries"].values() for entry in each if entry["kind"] == kind]


@doctor("trees", "lost: task")
def lose_a_child(known):
    del known.found["statuses"][next(id for id in known.found["statuses"] if "/" in id)]


@doctor("trees", "lost: to tree")
def lose_signals(known):
    for entry in entries_of(known, "grew"):
        entry["data"] |= {"heard": [], "deaf_from_ms": None}


@doctor("trees", "doubled: to tree")
def deliver_signals_twice(known):
    for entry in entries_of(known, "grew"):
        entry["data"]["heard"] *= 2


@doctor("trees", "early: tree")
def wake_early(known):
    entries_of(known, "completed")[0]["data"]["slept_ms"] = -1


@doctor("trees", "reordered: tree")
def end_before_a_child(known):
    next(entry for entry in entries_of(known, "completed") if "/" in entry["task_id"])["offset"] = 10**6


@doctor("trees", "wrong: tree")
def abort_unasked(known):
    known.ops = [op for op in known.ops if op.verb != "abort"]
    known.found["statuses"][entries_of(known, "completed")[0]["task_id"]] = "aborted"


@doctor("trees", "lost: the abort of")
def drop_an_abort_mark(known):
    answered(known, "get")[0].result |= {"abort_requested": False, "outcome": None}


@doctor("trees", "stale: conversation_state")
def read_an_old_counter(known):
    add_op(known, "conversation_state", None, conversation="grove0")


async def test_true_evidence_passes_and_each_doctored_copy_shows_its_anomaly(embedded, tmp_path, monkeypatch):
    gateway = Gateway(lambda request: asyncio.sleep(0))
    async with gateway.serving() as port:
        monkeypatch.setenv("GATEWAY_PORT", str(port))
        monkeypatch.setenv("CHAOS_HISTORY", str(tmp_path))
        monkeypatch.setattr(orders_app, "idle_connections", [])
        client = await embedded.start(app)
        actors = [Actor(client, workload, tmp_path, 1, 1) for workload in WORKLOADS]
        for actor, workload in zip(actors, WORKLOADS, strict=True):
            for _ in range(20 + int(4 * workload.STEPS_PER_SECOND)):
                actor.step()
        await asyncio.gather(*(actor.finish() for actor in actors))
        await settling.settle(client)
        for _, writer in orders_app.idle_connections:
            writer.close()

    with SyncClient(embedded.address) as reader:
        for workload in WORKLOADS:
            known = await asyncio.to_thread(evidence.gather, workload, reader, tmp_path, gateway)
            assert list(evidence.anomalies(workload, known)) == []
            assert DOCTORS[workload.NAME]
            for change, anomaly in DOCTORS[workload.NAME]:
                change(doctored := deepcopy(known))
                lines = list(evidence.anomalies(workload, doctored))
                assert any(line.startswith(anomaly) for line in lines), (change.__name__, lines)


def send(sender, number, value, invoked, ended=None):
    outcome = () if ended is None else (ended, ACKNOWLEDGED)
    return Op(sender, number, invoked, "send", {"value": value}, *outcome)


@pytest.mark.parametrize(
    ("ops", "found", "kinds"),
    [
        pytest.param([send(1, 1, "a", 0)], "", [], id="in doubt and absent"),
        pytest.param([send(1, 1, "a", 0)], "a", [], id="in doubt and present"),
        pytest.param([send(1, 1, "a", 0)], "aa", ["doubled"], id="in doubt and twice"),
        pytest.param([send(1, 1, "a", 0), send(2, 1, "a", 1, 2)], "", ["lost"], id="the repeat was acknowledged"),
        pytest.param([send(1, 1, "a", 0, 2), send(2, 1, "b", 1, 3)], "ba", [], id="senders overlap"),
        pytest.param([send(1, 1, "a", 0, 1), send(2, 1, "b", 2, 3)], "ba", ["reordered"], id="senders in turn"),
        pytest.param([send(1, 1, "a", 0), send(1, 2, "b", 1, 2)], "ba", ["reordered"], id="a doubt keeps its place"),
        pytest.param(
            [send(1, 1, "a", 0), send(1, 2, "b", 1, 2), send(1, 3, "a", 3, 4)], "ba", [], id="unless repeated"
        ),
    ],
)
def test_what_is_in_doubt_may_go_either_way_but_only_once(ops, found, kinds):
    inputs = rules.inputs_of(ops, str)
    lines = [*rules.exactly_once("input", found, rules.owed(inputs), inputs), *rules.in_order("input", found, inputs)]
    assert [line.partition(":")[0] for line in lines] == kinds


def test_a_request_whose_end_was_cut_short_is_in_doubt(tmp_path):
    recorder = history.Recorder(tmp_path, "ledger", 1)
    for _ in range(2):
        recorder.ended(recorder.invoked("send", {}), ACKNOWLEDGED, None)
    [path] = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-5])
    assert [op.status for op in history.load(tmp_path, "ledger")] == [ACKNOWLEDGED, IN_DOUBT]
