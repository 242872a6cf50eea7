"""One client's part in one workload: it begins steps at a bounded rate, and records each request that they make."""

import asyncio
import itertools
import random
from contextlib import suppress

from chaos import history
from chaos.history import ACKNOWLEDGED, IN_DOUBT, REFUSED
from chaos.rules import SUBMITS
from tasuki import TasukiError

# A request that ends so may or may not have taken effect.
DOUBTFUL = "controller.unavailable", "host.unavailable", "client.closed", "call.timeout"
MOST_STEPS = 40


class UnansweredError(Exception):
    """Ends a step. The history says why."""


def is_repeatable(verb, args):
    return verb in SUBMITS and bool(args.get("id") or args.get("ids"))


class Actor:
    def __init__(self, client, workload, directory, seed, sender):
        self._client, self._workload, self._directory = client, workload, directory
        self._recorder = history.Recorder(directory, workload.NAME, sender)
        self._chance = random.Random(f"{seed} {workload.NAME} {sender}")
        self._serials = itertools.count(sender * 10**7)
        self._steps = set()

    def serial(self):
        """A number that no other sender gives."""
        return next(self._serials)

    async def do(self, verb, action=None, /, **args):
        """Call the client's method of that name, or else `action(client, ...)`, and return the result."""
        number = self._recorder.invoked(verb, args)
        try:
            result = await (action(self._client, **args) if action else getattr(self._client, verb)(**args))
        except TasukiError as error:
            self._recorder.ended(number, IN_DOUBT if error.code in DOUBTFUL else REFUSED, error.code)
            raise UnansweredError from None
        self._recorder.ended(number, ACKNOWLEDGED, result)
        return result

    async def submit(self, chance, verb, **args):
        """As `do`. Now and then an id is repeated, while the first is in flight or after it."""
        if is_repeatable(verb, args) and chance.random() < 0.2:
            self._begin(self._repeat(verb, args, chance.choice([0, 0.1, 1])))
        return await self.do(verb, **args)

    async def _repeat(self, verb, args, seconds=0):
        await asyncio.sleep(seconds)
        await self.do(verb, **args)

    def take_over(self, predecessor):
        """Repeat what an earlier process left in doubt, as a restarted program would."""
        for op in history.load(self._directory, self._workload.NAME, predecessor):
            if op.status == IN_DOUBT and is_repeatable(op.verb, op.args):
                self._begin(self._repeat(op.verb, op.args))

    def step(self):
        # Each step has its own generator, so timing does not alter what a later one does.
        self._begin(self._workload.step(self, random.Random(self._chance.random())))

    async def keep_stepping(self):
        while True:
            await asyncio.sleep(self._chance.expovariate(self._workload.STEPS_PER_SECOND))
            while sum(not step.done() for step in self._steps) >= MOST_STEPS:
                await asyncio.sleep(0.05)
            self.step()

    def _begin(self, work):
        async def run():
            with suppress(UnansweredError):
                await work
            # A step that raised stays, for `finish` to raise again.
            self._steps.discard(asyncio.current_task())

        self._steps.add(asyncio.create_task(run()))

    async def finish(self):
        while self._steps:
            await asyncio.gather(*self._steps)
