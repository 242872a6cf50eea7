"""Once the clients have left, nothing may stay in memory, and what is stored must expire."""

from tasuki_controller.core.settings import RETENTION_SECONDS
from tasuki_testkit.simulator import audits
from tasuki_testkit.simulator.phases import Run
from tasuki_testkit.simulator.system import System


async def audit(system: System, run: Run, *other_shards: System) -> None:
    clock = system.clock
    # Long enough for a frozen host to thaw and a hung handler to return.
    await clock.sleep(5000)
    for each in system, *other_shards:
        audits.nothing_is_left(each)
    run.deadline_ms += RETENTION_SECONDS * 1000 + 10_000
    clock.ms += RETENTION_SECONDS * 1000
    await clock.sleep(2000)
    for each in system, *other_shards:
        audits.all_has_expired(each)
