"""A rolling upgrade that goes badly: old, new and unfit releases run side by side before the new one is left alone."""

from tasuki_testkit.simulator.builds import HIGH_FLOOR, NEW, OLD, REFUSING
from tasuki_testkit.simulator.system import System


async def roll_out(system: System) -> None:
    random = system.random("upgrade")
    for releases in [OLD, NEW, NEW, HIGH_FLOOR, REFUSING], [NEW, NEW, HIGH_FLOOR, REFUSING]:
        await system.clock.sleep(random.random() * (system.scenario.storm_ms + 100) / 2)
        system.stage.releases = releases
        for host in system.hosts:
            if host.release not in releases or random.random() < 0.6:
                host.drain(random.choice((2, 100)))


async def finish(system: System) -> None:
    system.stage.releases = [NEW]
    while outdated := [host for host in system.hosts if host.release != NEW]:
        for host in outdated:
            host.drain(100)
        await system.clock.sleep(100)
