"""A traced input takes other paths than a plain one, in both controller and host. The promises must hold there too."""

from itertools import cycle

import pytest

from tasuki.client.outbox import Outbox
from tasuki_testkit.simulator.run import simulate

SAMPLED = f"00-{'a' * 32}-{'b' * 16}-01"


@pytest.mark.parametrize("seed", range(4))
def test_the_simulator_passes_with_half_the_inputs_traced(monkeypatch, seed):
    def add_many(self, relay, bodies, *rest):
        many(self, relay, bodies, *rest, dict.fromkeys(range(0, len(bodies), 2), SAMPLED))

    one, many, parents = Outbox.add, Outbox.add_many, cycle([SAMPLED, ""])
    monkeypatch.setattr(Outbox, "add", lambda *arguments: one(*arguments, next(parents)))
    monkeypatch.setattr(Outbox, "add_many", add_many)
    simulate(seed)
