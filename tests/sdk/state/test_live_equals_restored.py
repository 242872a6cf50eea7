import contextlib
import heapq
from dataclasses import dataclass, field

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from tasuki.state import Journal, State, change


@dataclass(order=True)
class Bin:
    size: int
    items: list[int] = field(default_factory=list)


class Failure(Exception): ...


def fail(state, n):
    raise Failure


def share(state, n):
    state.bins[n] = state.spare = made = Bin(n)
    state.queue.insert(n, made)
    made.items.append(n)


def swap(state, n):
    state.queue[0], state.queue[-1] = state.queue[-1], state.queue[0]


STEPS = {
    "fail": fail,
    "share": share,
    "swap": swap,
    "count": lambda s, n: setattr(s, "total", s.total + n / 3),
    "fill": lambda s, n: s.bins.setdefault(n, Bin(0)).items.append(n),
    "drop": lambda s, n: s.bins.pop(n, None),
    "drop last": lambda s, n: s.bins.popitem(),
    "drop many": lambda s, n: [s.bins.pop(key) for key in list(s.bins)[n : n + 8]],
    "empty": lambda s, n: s.bins.clear(),
    "refill": lambda s, n: s.bins.update({key: Bin(key) for key in range(n, 40)}),
    "move": lambda s, n: s.queue.append(s.bins.pop(next(iter(s.bins), 0))),
    "repeat": lambda s, n: s.queue.extend(s.queue[:2]),
    "grow": lambda s, n: s.queue[n % 3].items.append(n),
    "pad": lambda s, n: s.queue.__setitem__(slice(0, 0), [Bin(k) for k in range(n)]),
    "trim": lambda s, n: s.queue.__delitem__(slice(n % 3, None, n % 2 + 1)),
    "sort": lambda s, n: s.queue.sort(),
    "push": lambda s, n: heapq.heappush(s.queue, Bin(n)),
    "pop": lambda s, n: setattr(s, "spare", heapq.heappop(s.queue)),
    "tag": lambda s, n: s.tags.symmetric_difference_update({str(n), str(n + 1)}),
    "untag": lambda s, n: s.spare.items.append(int(s.tags.pop())),
    "misfit": lambda s, n: s.queue.append(Bin("big")),
}


class Store(State):
    total: float = 0
    bins: dict[int, Bin] = {key: Bin(key) for key in range(35)}
    queue: list[Bin] = [Bin(1), Bin(2)]
    spare: Bin = Bin(0)
    tags: set[str] = {"1", "5", "7"}

    @change
    def stepped(self, steps: list[tuple[str, int]]) -> None:
        for name, n in steps:
            STEPS[name](self, n)

    @change
    def tried(self, steps: list[tuple[str, int]]) -> None:
        for start in range(0, len(steps), 2):
            with contextlib.suppress(Failure, LookupError):
                self.stepped(steps[start : start + 2])


steps = st.lists(st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 12)), min_size=1, max_size=5)
calls = st.lists(st.tuples(st.sampled_from(["stepped", "tried"]), steps), min_size=1, max_size=3)
attempts = st.lists(st.tuples(calls, st.sampled_from(["commit", "rollback", "snapshot"])), min_size=2, max_size=6)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(attempts)
def test_live_state_equals_restored_state_after_any_history(attempts):
    live = Journal(Store())
    live.log = log = []
    snapshot = live.to_json()
    for calls, ending in attempts:
        committed = len(log)
        for name, steps in calls:
            with contextlib.suppress(Exception):
                getattr(live.state, name)(steps)
        if ending == "rollback":
            assert live.rollback()
            del log[committed:]
        live.undo.clear()

        restored = Journal(Store.state_from_json(msgspec.json.decode(snapshot)))
        restored.fold(b"".join(log))
        assert restored.state == live.state
        assert restored.to_json() == live.to_json()
        bins = [*live.state.bins.values(), *live.state.queue, live.state.spare]
        assert len({id(each.items) for each in bins if type(each) is not Bin}) == len(bins)
        if ending == "snapshot":
            snapshot = live.to_json()
            log.clear()
