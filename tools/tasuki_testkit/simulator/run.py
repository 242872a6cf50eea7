"""One seed from start to end, which must come within a bound."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tasuki_testkit.simulator import workloads
from tasuki_testkit.simulator.backups import Backups
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.system import System
from tasuki_testkit.simulator.tap import Tap

# A run that needs more steps is spinning.
MOST_STEPS = 300_000


@dataclass(frozen=True, slots=True)
class Summary:
    digest: int
    counts: Counter[str]


def simulate(seed: int, log: Callable[[str], None] | None = None) -> Summary:
    """Raises `Violation` if a promise is broken, and whatever the code under test raises."""
    system, run, title = workloads.set_up(seed)
    system.controller.observers.append(Backups(system))
    if log:
        log(title)
        system.network.log = lambda line: log(f"{system.clock.ms:10.2f} #{system.clock.step} {line}")
    return play(system, run)


def play(system: System, run: Run) -> Summary:
    clock = system.clock
    system.controller.observers.append(Tap(system))
    finished = clock.spawn(run.play())
    try:
        while not finished.done():
            clock.advance()
            if clock.ms > run.deadline_ms or clock.step > MOST_STEPS:
                require(False, "a healed system finishes its work", run.phase, f"{clock.ms:.0f} ms, {clock.step} steps")
    finally:
        for host in system.hosts:
            host.scheduler.close()
    return Summary(system.network.digest, system.history.counts)
