import random
from collections import Counter

from tasuki_controller.cluster.assignment import assign


def owners_of(owners, members):
    return tuple(duty.owner for duty in assign(tuple(owners), tuple(members)))


def test_shards_are_shared_evenly_and_settle_in_whatever_order_they_are_claimed():
    choose = random.Random(0)
    for _ in range(300):
        members = sorted(f"m{number}" for number in choose.sample(range(9), choose.randint(1, 6)))
        owners = [f"m{choose.randrange(9)}" for _ in range(choose.randint(1, 12))]
        for _ in range(len(owners) + 1):
            wanted = owners_of(owners, members)
            if not (moves := [index for index, owner in enumerate(owners) if owner != wanted[index]]):
                break
            index = choose.choice(moves)
            owners[index] = wanted[index]
        assert not moves
        held = Counter(owners)
        assert set(owners) <= set(members) and max(held.values()) - min(held[member] for member in members) <= 1


def test_the_shard_of_a_dead_owner_goes_to_one_of_its_standbys():
    members = tuple(f"m{number}" for number in range(10))
    for dead in members:
        [duty] = assign((dead,), members)
        assert duty.owner == dead and len(duty.standbys) == 2
        assert owners_of([dead], [member for member in members if member != dead])[0] in duty.standbys
