"""Who should own and follow each shard. Every controller works this out alone, from the same rows.

It only chooses who tries. If two disagree for a moment, the log's epochs decide.
"""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

STANDBYS = 2


class Duty(NamedTuple):
    owner: str
    standbys: tuple[str, ...]


@lru_cache(1)
def assign(owners: tuple[str, ...], members: tuple[str, ...]) -> Sequence[Duty]:
    """`owners` has each shard's last claimant. It stays there unless that has left, or has two more than another."""
    if not members:
        return [Duty("", ())] * len(owners)
    ranked = [sorted(members, key=lambda member: _weight(index, member)) for index in range(len(owners))]
    held = {member: [index for index, owner in enumerate(owners) if owner == member] for member in members}
    for index, owner in enumerate(owners):
        if owner not in held:
            held[min(ranked[index][:STANDBYS], key=lambda member: len(held[member]))].append(index)
    while True:
        idlest, busiest = (pick(sorted(members), key=lambda member: len(held[member])) for pick in (min, max))
        if len(held[busiest]) - len(held[idlest]) < 2:
            break
        # One that is not being served yet, if there is any. Otherwise one that the other has probably been following.
        index = min(held[busiest], key=lambda index: (owners[index] == busiest, ranked[index].index(idlest)))
        held[busiest].remove(index)
        held[idlest].append(index)
    chosen = {index: member for member, indexes in held.items() for index in indexes}
    return [
        Duty(chosen[index], tuple(member for member in order if member != chosen[index])[:STANDBYS])
        for index, order in enumerate(ranked)
    ]


def _weight(index: int, member: str) -> bytes:
    return blake2b(f"{index} {member}".encode(), digest_size=8).digest()
