"""A kind's home shard shares its permits out: evenly among the shards that want them, and in turn if they are few."""

from bisect import bisect_right

from tasuki_controller.core import outbox
from tasuki_controller.core.letter_records import Claim, Grant, Share
from tasuki_controller.core.model import Kind, Permits, World
from tasuki_controller.core.tasks import permits


def settle(world: World, kind: Kind, held: Permits) -> None:
    """After a dispatch. If this stirs the kind again, it has been given permits."""
    home = world.home_of(kind.name)
    for claim in permits.claims(world, kind, held):
        if home == world.meta.shard:
            _note(held, home, claim)
        else:
            outbox.declare(world, home, kind)
            outbox.post(world, home, claim)
    if home == world.meta.shard:
        for which, size in enumerate((kind.spec.max_running, int(kind.spec.max_starts_per_second > 0))):
            if held.changed or size != held.record.pools[which].size:
                held.record.pools[which].size, held.changed = size, True
                _share_out(world, kind, held, which)
    permits.save(world, kind, held)


def receive(world: World, origin: int, claim: Claim) -> None:
    _note(permits.of(world, world.kinds[claim.kind]), origin, claim)


def _note(held: Permits, shard: int, claim: Claim) -> None:
    shares = held.record.pools[claim.pool].shares
    share = shares.setdefault(shard, Share())
    share.wanted = claim.wanted
    share.held -= claim.returned
    if claim.returned and not share.held:
        # It has had its turn.
        shares[shard] = shares.pop(shard)


def _share_out(world: World, kind: Kind, held: Permits, which: int) -> None:
    shares = held.record.pools[which].shares
    # Without a limit here, a shard that has yet to hear of that gets all that it asks for.
    size = held.record.pools[which].size or sum(max(share.wanted, share.held) for share in shares.values())
    free, granted = size - sum(share.held for share in shares.values()), dict.fromkeys(shares, 0)
    dues = _dues(shares, size)
    for shard, share in sorted(shares.items(), key=lambda pair: pair[1].held):
        if (count := min(dues[shard] - share.held, free)) > 0:
            share.held += count
            granted[shard], free = count, free - count
    is_short = free < 0 or any(share.held < dues[shard] for shard, share in shares.items())
    # A shard with none is owed the first to come free, wherever that is: any other may be held by a long task.
    is_starving = any(share.wanted and not share.held for share in shares.values())
    for shard, share in shares.items():
        keep = max(0, min(share.held - is_starving, dues[shard])) if is_short or is_starving else share.held
        if granted[shard] or keep != share.keep:
            share.keep, grant = keep, Grant(kind.name, which, granted[shard], keep)
            if shard == world.meta.shard:
                permits.receive(world, grant)
            else:
                outbox.post(world, shard, grant)


def _dues(shares: dict[int, Share], size: int) -> dict[int, int]:
    """What each wants, up to the highest level that there are permits for. Those first in turn get what is over."""
    wants = [share.wanted for share in shares.values()]
    level = bisect_right(range(size + 1), size, key=lambda level: sum(min(want, level) for want in wants)) - 1
    over, dues = size - sum(min(want, level) for want in wants), {}
    for shard, share in shares.items():
        extra = share.wanted > level and over > 0
        dues[shard], over = min(share.wanted, level) + extra, over - extra
    return dues
