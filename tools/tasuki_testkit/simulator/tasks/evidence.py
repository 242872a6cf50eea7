"""All that the checks go by."""

from dataclasses import dataclass
from functools import cached_property

from tasuki_testkit.simulator.history import History, require
from tasuki_testkit.simulator.sagas.ledger import Saga
from tasuki_testkit.simulator.tasks.deeds import Commit, Deeds
from tasuki_testkit.simulator.tasks.ledger import Ledger, Life
from tasuki_testkit.simulator.tasks.plan import TaskPlan

# What a commit that names other tasks may be refused with.
REFUSALS = "task.not_found", "task.bad_wait", "task.wait_cycle", "task.bad_spawn"


@dataclass
class Evidence:
    plan: TaskPlan
    history: History
    deeds: Deeds
    ledger: Ledger
    sagas: list[Saga]
    # The schedule ticked throughout this span.
    scheduled_ms: range
    # By name, as a client read them at the end: each named conversation's entries and state.
    conversations: dict[str, tuple[list[object], dict[str, int]]]

    @cached_property
    def commits(self) -> list[Commit]:
        """Those that became durable."""
        return [self.deeds.commits[number] for number in self.ledger.committed]

    @cached_property
    def aborted_by_commits(self) -> set[Life]:
        return {self.ledger.named[commit.number][id] for commit in self.commits for id in commit.aborts}

    def targets(self, commit: Commit) -> list[Life]:
        named = self.ledger.named[commit.number]
        require(all(id in named for id in commit.on), "a wait is on tasks that exist", commit)
        return [named[id] for id in commit.on]
