"""Tasks with no id go to one shard at a time, but never more in a row than it can start."""

from itertools import groupby

from tasuki.client.dealing import MOST_IN_A_ROW, Dealer
from tasuki_proto.sharding import shard_of


def runs(dealer, count, kind="job"):
    ids = [dealer.new_id(kind) for _ in range(count)]
    assert len(set(ids)) == count
    return [(shard, len(list(run))) for shard, run in groupby(shard_of(id, 3) for id in ids)]


def test_each_shard_in_turn_gets_half_of_its_room():
    dealer = Dealer(3)
    for shard, room in enumerate([10, 100_000, 0]):
        dealer.hear(shard, {"job": room}, 1)
    assert runs(dealer, MOST_IN_A_ROW + 7) == [(1, MOST_IN_A_ROW), (2, 1), (0, 5), (1, 1)]


def test_a_kind_whose_room_is_not_known_is_spread():
    dealer = Dealer(3)
    dealer.hear(0, {"job": 1000}, 1)
    assert len(runs(dealer, 300, "other")) > 100


def test_a_turn_ends_early_rather_than_split_the_callers_that_were_answered_together():
    dealer = Dealer(3)
    for shard in range(3):
        dealer.hear(shard, {"job": 20}, 6)
    assert runs(dealer, 6) == [(1, 6)]
    dealer.hear(1, {"job": 20}, 6)
    assert runs(dealer, 6) == [(2, 6)]
