"""The promises about one task."""

from collections.abc import Iterator
from typing import Any

from tasuki.tasks.records import Outcome
from tasuki_controller.core.task_records import AbortMark, Status
from tasuki_proto.conversations import OWN_CONVERSATION
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.tasks.deeds import Commit, Visit, Woke
from tasuki_testkit.simulator.tasks.drafts import POLICIES
from tasuki_testkit.simulator.tasks.evidence import REFUSALS, Evidence
from tasuki_testkit.simulator.tasks.ledger import Life

_ENDINGS = {"complete": Status.COMPLETED, "fail": Status.FAILED, "aborted": Status.ABORTED}
_CALL_RETENTION_SECONDS = 60


def status_of(life: Life) -> Status | None:
    return life.record.ending.status if life.record.ending else None


def is_outcome_of(life: Life, outcome: Outcome) -> bool:
    told = outcome.id, outcome.status, outcome.error.data if outcome.error else outcome.result
    return told == (life.record.id, life.record.status.name.lower(), life.value)


def conversation_of(life: Life) -> str:
    return life.record.conversation or OWN_CONVERSATION + life.record.id


def positions(evidence: Evidence, life: Life) -> Iterator[tuple[Visit, list[Commit]]]:
    """Each handler, with the `Next`s that were committed under earlier leases, or earlier under its own."""
    nexts = life.nexts
    for visit in evidence.deeds.visits[life.uid]:
        yield visit, [commit for commit in nexts if commit.order < (visit.lease, visit.number)]


def ends_as_it_decided(evidence: Evidence, life: Life) -> None:
    record, nexts, visits = life.record, life.nexts, evidence.deeds.visits[life.uid]
    require(life.ended and record.status == status_of(life), "every task ends with its outcome", life)
    require(record.step == len(nexts), "each Next commits once", life, nexts)
    if record.status == Status.FAULTED:
        assert record.ending is not None
        code = record.ending.error.code if record.ending.error else ""
        is_troubled = any(visit.trouble in ("flaky", "refused", "idle") for visit in visits)
        require(is_troubled or code in ("handler.timeout", *REFUSALS), "only a bug faults a task", life)
    elif record.status == Status.ORPHANED:
        require(record.abort == AbortMark.FORCED, "only force orphans a task", life)
    elif not record.relay:
        require(nexts and _ENDINGS.get(nexts[-1].next) == record.status, "an outcome is what was committed", life)


def nothing_outlives_its_owner(evidence: Evidence, life: Life) -> None:
    if owner := life.owner:
        require(life.ended and owner.ended and life.ended <= owner.ended, "nothing is live under a terminal task", life)
        closed = [when for when in (owner.marked, owner.decided) if when]
        require(life.born <= min(closed), "a task that is marked or finishing gains no child", life)
        require(conversation_of(life) == conversation_of(owner), "a child is in its owner's conversation", life)


def aborts_go_bottom_up(evidence: Evidence, life: Life) -> None:
    for visit in evidence.deeds.visits[life.uid]:
        if visit.is_abort:
            live = [child for child in life.children if not child.ended or child.ended.step > visit.step]
            require(life.marked and not live, "an abort handler runs once all that its task owns has ended", life, live)
    for commit in life.commits:
        assert commit.visit is not None
        is_late = life.marked and life.marked < evidence.ledger.committed[commit.number]
        require(commit.visit.is_abort or not is_late, "a phase commits nothing after the mark", life, commit)


def marks_have_a_cause(evidence: Evidence, life: Life) -> None:
    if not life.marked:
        return
    asked, owner, conversation = evidence.deeds.aborts, life.owner, conversation_of(life)
    causes: list[object] = [asked[life.record.id], life in evidence.aborted_by_commits]
    if owner:
        causes += [owner.marked, status_of(owner) != Status.COMPLETED]
        for commit in owner.nexts:
            if commit.next == "fail_fast" and life.record.id in commit.on:
                decided = [each for each in evidence.targets(commit) if each.decided and each.decided <= life.marked]
                causes += [status_of(each) != Status.COMPLETED for each in decided]
    else:
        causes += [asked[conversation, True], asked[conversation, False] and not life.record.background]
    require(any(causes), "a task is aborted only for a cause", life)


def phases_resume_where_they_were(evidence: Evidence, life: Life) -> None:
    memos: dict[str, Any] = {}
    for visit, before in sorted(positions(evidence, life), key=lambda pair: pair[0].lease):
        is_latest = visit.after == (before[-1].number if before else 0)
        require(
            is_latest and not (before and before[-1].next in _ENDINGS), "no committed phase is entered again", visit
        )
        require(visit.migrations == visit.version - life.first_version, "a task is migrated once", life, visit)
        for name, value in memos.items():
            require(visit.memos.get(name) == value, "a memo lasts", visit, name)
        for name, value in [*visit.memos.items(), *visit.memoized.items()]:
            require(memos.setdefault(name, value) == value, "a memo's first value stands", visit)


def wakes_for_what_it_waited(evidence: Evidence, life: Life) -> None:
    seen: dict[int, Woke] = {}
    for visit, before in positions(evidence, life):
        if not visit.is_abort:
            first = seen.setdefault(visit.after, visit.woke)
            require(repr(first) == repr(visit.woke), "what woke a task is the same on every attempt", first, visit)
            if before and before[-1].next != "goto":
                _check_waking(evidence, life, before[-1], visit.woke)
            else:
                require(not any(visit.woke), "a Next clears what woke a task", visit)


def _check_waking(evidence: Evidence, life: Life, commit: Commit, woke: Woke) -> None:
    require(commit.number in life.wakings, "a parked task runs only once it is woken", life, commit)
    when = life.wakings[commit.number]
    if woke.timed_out or commit.next == "sleep":
        waited_ms = when.ms - evidence.ledger.committed[commit.number].ms
        # The clock reads whole milliseconds.
        is_over = commit.limit_ms is not None and waited_ms >= commit.limit_ms + (commit.limit_ms > 0)
        require(is_over, "a sleep or a timeout is never short", commit, waited_ms)
    if commit.next == "receive":
        require(bool(woke.signal) != woke.timed_out, "exactly one of a signal and its timeout wins", commit, woke)
        if signal := woke.signal:
            is_own = evidence.ledger.reached.get(signal.payload["number"]) is life
            require(is_own and signal.name in commit.on, "a task gets the signals that it asks for", commit, woke)
    elif commit.next in POLICIES:
        targets, ids = evidence.targets(commit), [outcome.id for outcome in woke.results]
        had = [target for target in targets if target.record.id in ids]
        is_true = len(had) == len(ids) and all(map(is_outcome_of, had, woke.results))
        require(is_true, "results are the targets' outcomes, in order", commit, woke)
        for target in targets:
            assert target.ended is not None
            is_right = target.ended <= when if target in had else target.ended >= when
            require(is_right, "results have the tasks that had ended", commit, woke, target)
        needed = min(1, len(targets)) if commit.next == "any" else len(targets)
        require(woke.timed_out or len(had) >= needed, "a wait lasts until its targets have ended", commit, woke)


def nothing_needed_expires(evidence: Evidence, life: Life) -> None:
    committed, nexts = evidence.ledger.committed, life.nexts
    for commit, following in zip(nexts, [*nexts[1:], None], strict=False):
        until = committed[following.number] if following else life.decided
        for target in evidence.targets(commit) if commit.next in POLICIES else ():
            is_kept = not target.deleted or (until and until <= target.deleted)
            require(is_kept, "nothing that is needed expires", life, target)
    if not (deleted := life.deleted):
        return
    kind = evidence.plan.kinds.get(life.kind)
    seconds = kind.retention_seconds if kind else _CALL_RETENTION_SECONDS
    is_old = life.ended and seconds is not None and deleted.ms >= life.ended.ms + 1000 * seconds
    require(is_old, "a task is kept for its retention", life)
    if (owner := life.owner) and owner.decided and deleted < owner.decided:
        waited = any(life.record.id in commit.on and committed[commit.number] < deleted for commit in owner.nexts)
        require(waited, "nothing that is needed expires", owner, life)


CHECKS = [
    nothing_outlives_its_owner,
    aborts_go_bottom_up,
    nothing_needed_expires,
    phases_resume_where_they_were,
    wakes_for_what_it_waited,
    ends_as_it_decided,
    marks_have_a_cause,
]
