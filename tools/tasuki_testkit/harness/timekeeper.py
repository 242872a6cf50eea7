"""Moves the virtual clock for the calls that wait, and ends those that would wait for ever.

The clock moves only when the system is at rest, and then to the next thing that is due. It moves as far as an
`advance` asks. It also moves for any other call that waits, but only once no coroutine of the test could act first.
"""

import asyncio
from collections.abc import Awaitable, Callable

from tasuki.client.status import Finding
from tasuki_proto.errors import TasukiError
from tasuki_testkit.harness import forecast
from tasuki_testkit.harness.activity import Activity
from tasuki_testkit.harness.controller import VirtualController
from tasuki_testkit.harness.waits import Subject, Wait, explained

# How often the clock moves for one call, with no work getting finished, before all is taken to be periodic.
MOST_MOVES = 400
# A result takes a pass of the loop to cross each `gather` or `shield`, and no task can be seen to run meanwhile.
_CALM_PASSES = 6
_POLL_SECONDS = 0.002

Why = Callable[[Subject], Awaitable[list[Finding]]]


class Timekeeper:
    def __init__(self, controller: VirtualController, activity: Activity, why: Why) -> None:
        self._controller, self._activity, self._why = controller, activity, why
        self._loop = asyncio.get_running_loop()
        self._waits: list[Wait] = []
        # With the time that each is to reach.
        self._advances: dict[asyncio.Future[None], int] = {}
        self._changed = asyncio.Event()
        controller.on_turn = self._changed.set
        # Whoever holds it is taking the system apart.
        self.pause = asyncio.Lock()
        self._running = self._loop.create_task(self._run())

    def watch(self, wait: Wait) -> None:
        if wait.task is not self._running:
            self._waits.append(wait)
            if wait.task:
                self._activity.background.discard(wait.task)
            self._changed.set()

    async def advance(self, by_ms: int) -> None:
        reached = self._loop.create_future()
        self._advances[reached] = self._controller.now_ms + by_ms
        self._activity.note_test_acted()
        self._changed.set()
        await reached

    async def close(self, error: TasukiError) -> None:
        self._running.cancel()
        self._fail_all(error)
        await asyncio.wait([self._running])

    async def _run(self) -> None:
        while True:
            self._changed.clear()
            self._forget_ended()
            if not (self._waits or self._advances):
                await self._changed.wait()
            elif failure := self._controller.failure:
                self._fail_all(failure)
            elif await self._is_at_rest():
                try:
                    await self._step()
                except Exception as error:
                    self._fail_all(error)
            else:
                # A coroutine that ends or blocks says nothing.
                poll = self._loop.call_later(_POLL_SECONDS, self._changed.set)
                await self._changed.wait()
                poll.cancel()

    def _forget_ended(self) -> None:
        if any(wait.is_parked and wait.waiter.done() for wait in self._waits):
            self._activity.note_test_acted()
        self._waits = [wait for wait in self._waits if not wait.waiter.done()]
        self._advances = {reached: at_ms for reached, at_ms in self._advances.items() if not reached.done()}

    def _fail_all(self, error: Exception) -> None:
        for waiter in *(wait.waiter for wait in self._waits), *self._advances:
            if not waiter.done():
                waiter.set_exception(error)

    async def _is_at_rest(self) -> bool:
        if self._activity.is_system_busy():
            return False
        await _let_loop_run()
        if (before := self._look()) is None:
            return False
        await _let_loop_run()
        return before == self._look()

    def _look(self) -> object:
        """None if something is going on. Otherwise a value that stays equal for as long as nothing happens."""
        self._forget_ended()
        if self.pause.locked() or self._activity.is_system_busy():
            return None
        waiting = {wait.task for wait in self._waits}
        if not all(wait.is_parked for wait in self._waits):
            if self._changed.is_set():
                return None
            # A new wait gives the test's other coroutines new patience.
            self._activity.note_test_acted()
            for wait in self._waits:
                wait.is_parked = True
        places = self._activity.resting_places(waiting, with_outside=not self._advances)
        return None if places is None else (places, self._controller.turns, len(self._waits), len(self._advances))

    async def _step(self) -> None:
        """Do one thing, after which the test gets its chance to react."""
        now_ms = self._controller.now_ms
        for wait in self._waits:
            if wait.timeout and wait.timeout[0] <= now_ms:
                return await self._fail(wait, wait.timeout[1]())
        for reached, at_ms in self._advances.items():
            if at_ms <= now_ms:
                self._activity.note_test_acted()
                return reached.set_result(None)
        due_ms = forecast.next_due_ms(self._controller.world)
        stops = [*self._advances.values(), *(wait.timeout[0] for wait in self._waits if wait.timeout)]
        stops += [] if due_ms is None else [due_ms]
        if self._advances:
            return self._controller.move_clock(min(stops))

        # A reader in the background lasts as long as any other call does.
        waits = [wait for wait in self._waits if not wait.follows] or self._waits
        if waits and not stops:
            return await self._give_up(waits[-1], "nothing is due, and nothing else is going on")
        for wait in waits:
            if wait.moves >= MOST_MOVES:
                return await self._extend_or_give_up(wait)
        unfinished = forecast.unfinished(self._controller.world)
        for wait in waits:
            wait.count_move(now_ms, unfinished)
        return self._controller.move_clock(min(stops)) if waits else None

    async def _extend_or_give_up(self, wait: Wait) -> None:
        """A far-off timeout must be reached, whatever ticks before it; but only one, or a task could poll for ever."""
        if wait.horizon_ms is None and (times := [f.until_ms for f in await self._why(wait.subject) if f.until_ms]):
            wait.moves, wait.horizon_ms = 0, max(times)
        else:
            reason = f"{MOST_MOVES} timers or ticks have not ended it. If it needs more, call advance_clock first"
            await self._give_up(wait, reason)

    async def _give_up(self, wait: Wait, reason: str) -> None:
        message = f"the test waits for {wait.subject}, but {reason}."
        if outlasted := self._activity.outlasted():
            message += f" {outlasted} did nothing for patience_seconds={self._activity.patience_seconds:g}."
        await self._fail(wait, TasukiError("wait.hopeless", message))

    async def _fail(self, wait: Wait, error: TasukiError) -> None:
        findings = await self._why(wait.subject)
        if not wait.waiter.done():
            wait.waiter.set_exception(explained(error, findings))


async def _let_loop_run() -> None:
    for _ in range(_CALM_PASSES):
        await asyncio.sleep(0)
