from __future__ import annotations

from abc import ABC
from dataclasses import dataclass
from typing import TYPE_CHECKING

from support.embedded import refused
from tasuki import Relay, State, Tasklet, change

if TYPE_CHECKING:
    from tasuki import Ctx


class Early(Tasklet, name="early", key_by="n"):
    def run(self, input: Late, state: None, ctx: Ctx) -> None:
        ctx.emit(input.n)


@dataclass
class Late:
    n: int


async def test_annotations_may_name_a_later_class_and_a_ctx_imported_only_for_typing(flow):
    assert await (await flow(Early())).call("r", {"n": "1"}) == [1]


async def test_annotations_may_name_local_classes(flow):
    @dataclass
    class Local:
        n: int

    class Count(State):
        n: int = 0

        @change
        def add(self, n: int) -> None:
            self.n += n

    class Base(Tasklet, ABC):
        def __init_subclass__(cls, **options):
            super().__init_subclass__(**options)

    class Counter(Base, name="counter"):
        def run(self, input: Local, state: Count, ctx: Ctx) -> None:
            state.add(input.n)
            ctx.emit(state)

    assert await (await flow(Counter())).call("r", {"n": "2"}) == [{"n": 2}]


async def test_annotations_may_name_a_class_inside_the_tasklet(flow):
    class Outer(Tasklet, name="outer"):
        @dataclass
        class Input:
            n: int

        def run(self, input: Input, state: None, ctx: Ctx) -> None:
            ctx.emit(input.n)

    assert await (await flow(Outer())).call("r", {"n": "2"}) == [2]


def test_a_name_that_never_appears_is_refused_when_the_tasklet_is_placed():
    class Typo(Tasklet, name="typo"):
        def run(self, input: Missing, state: None, ctx: Ctx) -> None: ...  # noqa: F821

    with refused("topology.invalid_setting", "Missing"):
        Relay.flow("r", Typo())
