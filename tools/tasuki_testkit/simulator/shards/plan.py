"""All that a seed fixes about a run with several shards. Names decide placement, so the seed picks those too."""

from dataclasses import dataclass, replace
from random import Random

from tasuki_testkit.simulator.scenario import Scenario

# Under others, hosts would be blamed for dying, and inputs would fail for good.
_FAULTS = "host drain", "controller crash", "slow sync"


@dataclass(frozen=True, slots=True)
class Job:
    """A Cell starts a task, signals it that many times and then once more, and may abort it while it calls a saga."""

    uid: str
    conversation: str
    signals: int
    is_aborted: bool
    # The Cell also signals a task that does not exist.
    strays: bool


@dataclass(frozen=True, slots=True)
class ShardPlan:
    # The flow that starts tasks, the flow that they send to and call, the saga that they call, and their kind.
    boss: str
    tally: str
    trip: str
    kind: str
    max_running: int | None
    max_starts_per_second: int | None
    # The chance that a delivery is lost, repeated or delayed.
    mishaps: float
    jobs: tuple[Job, ...]


def choose(base: Scenario) -> tuple[Scenario, ShardPlan]:
    random = Random(f"{base.seed} shards")
    # With one conversation, all the tasks are on one shard.
    conversations = random.choice((["only"], ["", "", "a", "b", "c", "d"], ["", "a", "d"]))
    jobs = [
        Job(f"j{n}", random.choice(conversations), random.randint(0, 3), random.random() < 0.3, random.random() < 0.2)
        for n in range(random.randint(5, 12))
    ]
    boss, tally, trip, kind = (f"{name}{random.randrange(100)}" for name in ("boss", "tally", "trip", "worker"))
    limits = random.choice((None, 1, 1, 2, 5)), random.choice((None, None, 15, 60))
    scenario = replace(
        base,
        tuning=replace(base.tuning, stage_concurrency=4, start_turn_ms=random.choice((0, 30, 250))),
        shards=random.randint(2, 4),
        nodes={},
        hosts=min(base.hosts, 2),
        troubles={},
        faults=[fault for fault in _FAULTS if random.random() < 0.7],
        fault_count=random.randint(1, 5),
    )
    return scenario, ShardPlan(boss, tally, trip, kind, *limits, random.choice((0, 0.1, 0.3)), tuple(jobs))
