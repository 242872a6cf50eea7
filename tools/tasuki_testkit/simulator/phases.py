"""What every workload is: phases that follow each other, and a time by which they must be over."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from tasuki_testkit.simulator.system import HEALING_MS


class Run(ABC):
    phase = ""
    deadline_ms: float = HEALING_MS

    @abstractmethod
    async def play(self) -> None: ...

    async def _go_through(self, *phases: Callable[[], Awaitable[None]]) -> None:
        for phase in phases:
            self.phase = phase.__name__.lstrip("_")
            await phase()
