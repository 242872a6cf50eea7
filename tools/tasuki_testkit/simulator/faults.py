"""Breaks things at random moments. Every fault heals by itself."""

from collections.abc import Callable
from functools import partial
from random import Random

from tasuki_controller.core.machine import Event, Turn
from tasuki_testkit.simulator.clock import Future
from tasuki_testkit.simulator.moments import MOMENTS
from tasuki_testkit.simulator.system import System

# Below the controller's patience with a silent host, which cannot answer work that a sync is holding back.
SLOWEST_SYNC_MS = 250


async def inject(system: System) -> None:
    scenario, random = system.scenario, system.random("faults")
    system.stage.restores_may_fail = True
    for _ in range(scenario.fault_count if scenario.faults else 0):
        # Work outlasts the sending, so the faults do too.
        await system.clock.sleep(random.expovariate(scenario.fault_count / (scenario.storm_ms + 300)))
        aim = random.random()
        if aim < 0.55:
            await _next_turn(system, partial(_is_delicate, system, random.sample(MOMENTS, 2)))
            await system.clock.sleep(random.random() ** 2 * (system.controller.sync_ms + scenario.latency_ms))
        elif aim < 0.85:
            # A fault does most harm between a write and its acknowledgement.
            await _next_turn(system, lambda turn: bool(turn.batch))
            await system.clock.sleep(random.random() * system.controller.sync_ms)
        name = random.choice(scenario.faults)
        system.history.counts[f"fault: {name}"] += 1
        if system.network.log:
            system.network.log(f"fault: {name}")
        under_way = system.moments.under_way()
        _FAULTS[name](system, random)
        hit = dict.fromkeys(moment for moment, link in under_way if link not in system.network.links)
        system.history.counts.update(f"inside {moment}: {name}" for moment in hit)


async def ambush(system: System, moment: str, fits: Callable[[Turn], bool]) -> None:
    """Crash the controller just after the next such turn, if one comes soon."""
    random = system.random(f"ambush {system.clock.step}")
    if await _next_turn(system, fits):
        await system.clock.sleep(random.random() * system.controller.sync_ms)
        system.history.counts[f"inside {moment}: controller crash"] += 1
        _crash_controller(system, random)


def _is_delicate(system: System, wanted: list[str], turn: Turn) -> bool:
    return any(moment in wanted for moment, _ in system.moments.under_way())


async def _next_turn(system: System, fits: Callable[[Turn], bool]) -> bool:
    found, observers = Future(), system.controller.observers

    def observe(events: list[Event], turn: Turn) -> None:
        if fits(turn):
            found.set_result(True)

    observers.append(observe)
    system.clock.after(100, found.set_result)
    came = await found
    observers.remove(observe)
    return bool(came)


def _notice_ms(random: Random) -> float:
    return random.uniform(50, 2500) if random.random() < 0.2 else random.uniform(0, 10)


def _drop(system: System, random: Random) -> None:
    for link in list(system.network.links):
        if random.random() < 0.5:
            late_ms = _notice_ms(random)
            link.disturbed, link.stalled = True, link.stalled or late_ms > 10
            link.cut(_notice_ms(random), late_ms)


def _freeze_host(system: System, random: Random) -> None:
    random.choice(system.hosts).freeze(random.choice((100, 800, 4000)) * random.uniform(0.5, 1))


def _crash_host(system: System, random: Random) -> None:
    links = [link for _, link in system.moments.under_way()]
    busy = [host for host in system.hosts if host.end and host.end.link in links]
    host, late_ms = random.choice(busy or system.hosts), _notice_ms(random)
    if host.end:
        link = host.end.link
        link.disturbed, link.stalled = True, link.stalled or late_ms > 10
    host.crash(late_ms)


def _drain_host(system: System, random: Random) -> None:
    random.choice(system.hosts).drain(random.choice((2, 100, 2000)))


def _crash_controller(system: System, random: Random) -> None:
    controller = system.controller
    if controller.core:
        system.history.counts["path: unsynced batches lost"] += controller.crash(lambda: _notice_ms(random) / 4)
        system.clock.after(random.uniform(1, 80), controller.start)


def _slow_sync(system: System, random: Random) -> None:
    controller = system.controller
    controller.sync_ms = random.uniform(30, SLOWEST_SYNC_MS)
    system.clock.after(random.uniform(20, 400), lambda: setattr(controller, "sync_ms", system.scenario.sync_ms))


_FAULTS: dict[str, Callable[[System, Random], None]] = {
    "drop": _drop,
    "host freeze": _freeze_host,
    "host crash": _crash_host,
    "host drain": _drain_host,
    "controller crash": _crash_controller,
    "slow sync": _slow_sync,
}
