from itertools import count, islice

import pytest

from tasuki_proto.errors import TasukiError
from tasuki_testkit.simulator.history import Violation
from tasuki_testkit.simulator.run import simulate
from tasuki_testkit.simulator.scenario import choose
from tasuki_testkit.simulator.workloads import name_of


@pytest.fixture
def assert_caught():
    def assert_caught(promise="", where=lambda scenario: True, *, workload="flows"):
        """Some seed finds that promise broken. Others may trip over the damage in another way first."""
        found = set()
        for seed in islice((seed for seed in count() if name_of(seed) == workload and where(choose(seed))), 100):
            try:
                simulate(seed)
            except (Violation, TasukiError, LookupError) as error:
                broken = str(error).partition("\n")[0]
                if isinstance(error, Violation) and promise in broken:
                    return
                found.add(broken)
        pytest.fail(f"no seed broke {promise!r}; they broke {found or 'nothing'}")

    return assert_caught


@pytest.fixture
def wrap(monkeypatch):
    def wrap(owner, name, wrapper):
        usual = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments, **named: wrapper(usual, *arguments, **named))

    return wrap
