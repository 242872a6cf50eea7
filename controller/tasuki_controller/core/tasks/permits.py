"""A shard's permits for a kind with limits, which make those hold in total. `allotting` is the kind's home.

There are `max_running` permits to run a task. There is one permit to start tasks: its holder spaces the starts, and
sits out the last interval before giving it back, so no clocks are compared. Permits move only in letters, and each is
stored with the counts that it changes, so a crash neither loses nor makes one. A shard keeps what it has until told.

A new task needs the permit to start before it counts towards the others, so no two shards wait for each other.
"""

import math
from functools import partial

from tasuki_controller.core import keys
from tasuki_controller.core.letter_records import Claim, Grant, Pools
from tasuki_controller.core.model import RUNNING, STARTING, Kind, Permits, World
from tasuki_controller.core.task_records import Status
from tasuki_controller.core.tasks import lines


def of(world: World, kind: Kind) -> Permits:
    """To be changed."""
    kind.permits = kind.permits or Permits(Pools())
    kind.permits.changed = True
    world.stirred_kinds[kind] = None
    return kind.permits


def receive(world: World, grant: Grant) -> None:
    kind = world.kinds[grant.kind]
    permits = of(world, kind)
    own = permits.own(grant.pool)
    own.held, own.keep = own.held + grant.granted, grant.keep
    if grant.pool == RUNNING:
        permits.untried += grant.granted
    elif grant.granted:
        kind.next_start_ms = max(kind.next_start_ms, world.now_ms)
        permits.has_started, permits.turn_ends_ms = False, world.now_ms + world.tuning.start_turn_ms


def hold_back(world: World, kind: Kind, permits: Permits) -> None:
    """Before a dispatch, which would use again the permits that are due back."""
    own = permits.own(STARTING)
    permits.turn_is_over = own.held > own.keep and permits.has_started and permits.turn_ends_ms <= world.now_ms
    _free_up(kind, permits)


def _free_up(kind: Kind, permits: Permits) -> None:
    """Each permit is offered to one dispatch first, or it might go round for ever unused."""
    own = permits.own(RUNNING)
    returned = max(0, min(own.held - own.keep, own.held - kind.running - permits.untried))
    own.held -= returned
    permits.returning += returned
    permits.untried = 0


def claims(world: World, kind: Kind, permits: Permits) -> list[Claim]:
    """After a dispatch: what the home has to be told."""
    room = sum(post.slots for post in kind.posts if post.has_credit())
    rate = kind.spec.max_starts_per_second
    to_start = bool(room and rate and lines.peek(world, kind.lines[lines.FRESH]))
    gives_way = _gives_way(world, kind, permits, to_start)
    permits.own(STARTING).held -= gives_way
    kind.throttled |= to_start and not kind.may_start
    _free_up(kind, permits)
    wanted = min(kind.spec.max_running, kind.running + min(room, _ready(world, kind, to_start)))
    returning, permits.returning = permits.returning, 0
    told = []
    for pool, want, returned in (RUNNING, wanted, returning), (STARTING, int(to_start), int(gives_way)):
        if returned or want != permits.own(pool).wanted:
            permits.own(pool).wanted, permits.changed = want, True
            told.append(Claim(kind.name, pool, want, returned))
    return told


def _ready(world: World, kind: Kind, to_start: bool) -> int:
    """About how many tasks lack nothing but a permit to run, or soon will."""
    waiting, rate = kind.counters.tasks[Status.PENDING] - kind.running, kind.spec.max_starts_per_second
    if not rate or kind.suspects or lines.peek(world, kind.lines[lines.RESUMED]):
        return waiting
    if not (to_start and kind.may_start):
        return 0
    turn_ms = world.tuning.start_turn_ms
    if (soon_ms := _next_start_ms(world, kind) - turn_ms) > world.now_ms:
        _look_again(world, kind, soon_ms)
        return 0
    return math.floor(min(waiting, 1 + rate * turn_ms / 1000))


def _gives_way(world: World, kind: Kind, permits: Permits, to_start: bool) -> bool:
    """A turn at starting tasks has at least one start, and lasts long enough to be worth the handover."""
    own = permits.own(STARTING)
    if own.held <= own.keep or (to_start and not permits.has_started):
        return False
    if (end_ms := max(_next_start_ms(world, kind), permits.turn_ends_ms * to_start)) > world.now_ms:
        _look_again(world, kind, end_ms)
    return end_ms <= world.now_ms


def _next_start_ms(world: World, kind: Kind) -> int:
    """The rate may have been raised, or lifted, since the last start."""
    rate = kind.spec.max_starts_per_second
    kind.next_start_ms = min(kind.next_start_ms, world.now_ms + (1000 / rate if rate else 0))
    return math.ceil(kind.next_start_ms)


def _look_again(world: World, kind: Kind, at_ms: int) -> None:
    assert kind.permits is not None
    if not world.now_ms < kind.permits.alarm_ms <= at_ms:
        kind.permits.alarm_ms = at_ms
        world.at(at_ms, partial(world.stirred_kinds.setdefault, kind))


def save(world: World, kind: Kind, permits: Permits) -> None:
    if permits.changed:
        permits.changed = False
        world.store.put(keys.owned(keys.PERMITS, kind.id), permits.record)


def follow_limits(world: World, kind: Kind) -> None:
    if world.meta.shards > 1 and (kind.spec.max_running or kind.spec.max_starts_per_second):
        of(world, kind)


def recover(world: World, kind: Kind) -> None:
    if record := world.store.get(Pools, keys.owned(keys.PERMITS, kind.id)):
        kind.permits = Permits(record)
        world.stirred_kinds[kind] = None
    follow_limits(world, kind)
