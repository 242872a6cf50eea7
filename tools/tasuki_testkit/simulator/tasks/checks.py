"""The promises across tasks: all that a commit or a client did happened once, and nothing else did."""

from collections import Counter
from typing import Any

import msgspec

from tasuki_controller.core import cron
from tasuki_controller.core.run_records import RunStatus
from tasuki_controller.core.task_records import Status
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.scenario import RELAY
from tasuki_testkit.simulator.tasks.evidence import REFUSALS, Evidence
from tasuki_testkit.simulator.tasks.life_checks import conversation_of, is_outcome_of, positions
from tasuki_testkit.simulator.tasks.plan import SCHEDULE, STEPS


def commits_are_judged_rightly(evidence: Evidence) -> None:
    for commit in evidence.deeds.commits.values():
        is_made = commit.number in evidence.ledger.committed
        require(not (is_made and commit.is_doomed), "a wait that would close a cycle is refused", commit)
        if commit.refusal:
            require(not is_made, "a commit that is refused leaves nothing", commit)
            require(commit.is_risky and commit.refusal in REFUSALS, "a sound commit is made", commit)
    for life in evidence.aborted_by_commits:
        require(life.marked or life.decided, "an abort marks its task", life)


def tasks_start_once(evidence: Evidence) -> None:
    ledger, starts = evidence.ledger, evidence.deeds.starts
    expected = {uid for uid, accepted in starts.items() if accepted}
    for commit in evidence.commits:
        for uid, id in commit.starts.items():
            life = ledger.named[commit.number].get(id)
            require(life and (life.uid == uid or id.startswith("shared")), "no task is lost", commit, uid)
            assert life is not None
            if life.uid == uid:
                require(life.born == ledger.committed[commit.number], "a commit is atomic", commit, life)
                expected.add(uid)
            elif commit.source:
                require(life.kind == commit.kind, "a start with an id of another kind fails", commit, life)
    # A client is not told of a task that expired while its stream was down.
    found = {uid for uid in ledger.lives if uid in starts or not uid.startswith(("c", SCHEDULE))}
    require(found == expected, "tasks are those that were started", sorted(found ^ expected))


def each_tick_starts_a_task(evidence: Evidence) -> None:
    ticks = {f"{SCHEDULE}@{cron.name(ms)}" for ms in evidence.scheduled_ms if ms % 1000 == 0}
    require(ticks <= evidence.ledger.lives.keys(), "each tick starts a task", sorted(ticks))
    for uid, life in evidence.ledger.lives.items():
        require(
            not uid.startswith(SCHEDULE) or uid <= f"{SCHEDULE}@{cron.name(life.born.ms)}", "no tick is early", life
        )


def entries_are_added_once(evidence: Evidence) -> None:
    logs = list(evidence.ledger.logs.values())
    found = Counter((data[0], data[1]) for log in logs for data in log)
    expected = Counter((commit.number, index) for commit in evidence.commits for index in range(commit.entries))
    expected.update((number, 0) for number in evidence.deeds.appends)
    require(found == expected, "each entry is added once", found - expected, expected - found)
    for log in logs:
        for offset, (number, index, _) in enumerate(log):
            is_placed = log[offset - index][0] == number and evidence.deeds.appends.get(number, offset) == offset
            require(is_placed, "a commit's entries are together, and an offset is true", number)
    for listing in filter(None, evidence.deeds.listings):
        require(any(log[: len(listing)] == listing for log in logs), "a listing is the entries so far", listing)


def commits_are_serializable(evidence: Evidence) -> None:
    """Each commit that uses state adds an entry too, so the entries give the order."""
    finals: list[tuple[list[Any], dict[str, int]]] = [([], {})]
    for log in evidence.ledger.logs.values():
        state: dict[str, int] = {}
        for number, index, _ in log:
            if not index and (commit := evidence.deeds.commits.get(number)):
                is_current = all(state.get(name) == value for name, value in commit.reads.items())
                require(is_current, "commits are serializable", commit, state)
                state = {name: value for name, value in (state | commit.writes).items() if value is not None}
        finals.append((log, state))
    for name, read in evidence.conversations.items():
        require(read in finals, "a conversation has what was committed", name, read)


def signals_arrive_once(evidence: Evidence) -> None:
    ledger = evidence.ledger
    due = [sent for sent, accepted in evidence.deeds.signals.items() if accepted]
    # Forced to end in the turn that a signal woke it, a task has no record of that.
    orphans = {life.record.id for life in ledger.lives.values() if life.record.status == Status.ORPHANED}
    allowed = {sent.number: sent for sent in due}
    for commit in evidence.commits:
        for sent in commit.signals:
            life, allowed[sent.number] = ledger.named[commit.number][sent.target], sent
            if all(not when or when > ledger.committed[commit.number] for when in (life.marked, life.decided)):
                due.append(sent)
    require(ledger.reached.keys() <= allowed.keys(), "only a signal that was accepted arrives")
    require(max(ledger.taken.values(), default=0) <= 1, "a signal ends one wait", ledger.taken.most_common(1))
    deduped = Counter(life for number, life in ledger.reached.items() if allowed[number].dedupe_id)
    require(max(deduped.values(), default=0) <= 1, "a dedupe id is used once", deduped.most_common(1))
    for sent in due:
        is_repeat = sent.dedupe_id and any(life.record.id == sent.target for life in deduped)
        require(sent.number in ledger.reached or is_repeat or sent.target in orphans, "no signal is lost", sent)


def bridges_carry_inputs_once(evidence: Evidence) -> None:
    sent = dict.fromkeys(evidence.deeds.sends, RELAY)
    for commit in evidence.commits:
        sent |= commit.inputs
    emitted = [msgspec.json.decode(value) for _, value in evidence.history.outputs["out"].values()]
    found = Counter((value["uid"], RELAY) for value in emitted)
    found.update((uid, RELAY) for (_, uid), letters in evidence.history.letters.items() for _ in letters)
    found.update((saga.input["uid"], STEPS) for saga in evidence.sagas)
    expected = Counter(sent.items())
    require(found == expected, "each bridged input is applied once", found - expected, expected - found)
    answers = {value["uid"]: [value] for value in emitted}
    for saga in evidence.sagas:
        if saga.record.status == RunStatus.COMPLETED:
            answers[saga.input["uid"]] = [{"uid": saga.input["uid"]}]
    for uid, life in evidence.ledger.lives.items():
        if life.record.relay and life.record.status != Status.ABORTED:
            require(life.value == answers.get(uid), "a call gets what it caused", life, answers.get(uid))


def keys_tell_steps_apart(evidence: Evidence) -> None:
    keys: dict[tuple[str, int, bool], str] = {}
    for life in evidence.ledger.lives.values():
        for visit, before in positions(evidence, life):
            key = keys.setdefault((life.uid, len(before), visit.is_abort), visit.key)
            require(key == visit.key, "attempts at a step share an idempotency key", key, visit)
        steps = sum(not (commit.visit and commit.visit.is_abort) for commit in life.nexts)
        cut_off = keys.get((life.uid, steps, False))
        for visit in evidence.deeds.visits[life.uid]:
            if visit.is_abort and cut_off:
                require(visit.interrupted_key == cut_off, "an abort handler has the key that was cut off", visit)
    require(len(set(keys.values())) == len(keys), "steps differ in their idempotency keys")


def clients_are_told_the_truth(evidence: Evidence) -> None:
    lives = evidence.ledger.lives.values()
    for outcome in evidence.deeds.outcomes:
        require(any(is_outcome_of(life, outcome) for life in lives), "a client is told a task's outcome", outcome)
    for conversation, background, asked, answered in evidence.deeds.idle_waits:
        for life in lives:
            counts = not life.owner and (background or not life.record.background)
            if counts and conversation_of(life) == conversation and life.born.step < asked:
                require(life.ended and life.ended.step <= answered, "an idle conversation has no live task", life)


CHECKS = [
    commits_are_judged_rightly,
    tasks_start_once,
    each_tick_starts_a_task,
    entries_are_added_once,
    commits_are_serializable,
    signals_arrive_once,
    bridges_carry_inputs_once,
    keys_tell_steps_apart,
    clients_are_told_the_truth,
]
