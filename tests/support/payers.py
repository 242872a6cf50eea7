"""A steady load on `ledger_app`, and a check that none of it was lost, doubled or reordered."""

import asyncio

from support.embedded import eventually, states_of, values_of

PAYERS = 8


class Payers:
    def __init__(self, client, relay="ledger"):
        self.client, self._relay = client, relay
        self._answers, self._going = {}, True
        self.read = []
        self._paying = asyncio.gather(*map(self._pay, range(PAYERS)))
        self._following = asyncio.create_task(self._follow())

    async def _pay(self, payer):
        """Half of them call, and half only send."""
        amount, submit = 0, self.client.call if payer % 2 else self.client.send
        while self._going:
            await asyncio.sleep(0.002 * (1 + payer))
            amount += 1
            payment = {"payer": str(payer), "payee": "shop", "amount": amount}
            self._answers[payer, amount] = await submit(self._relay, payment, **({"timeout": 90} if payer % 2 else {}))
        return amount

    async def _follow(self):
        async for record in self.client.read(self._relay, follow=True):
            self.read.append(record.value)

    async def progress(self, count=40):
        enough = len(self.read) + count

        async def probe():
            for task in self._paying, self._following:
                assert not task.done(), task.exception()
            return len(self.read) >= enough

        await eventually(probe, 60)

    def close(self):
        """After a failure, they would log their errors in whichever test collects them."""
        self._paying.add_done_callback(asyncio.Future.exception)
        self._paying.cancel()
        self._following.cancel()

    async def finish(self):
        await self.progress()
        self._going = False
        sent = await self._paying
        outputs = await values_of(self.client, self._relay)
        self._following.cancel()
        assert outputs[: len(self.read)] == self.read
        assert [output[3] for output in outputs] == list(range(1, sum(sent) + 1))
        for payer, last in enumerate(sent):
            own, amounts = [output for output in outputs if output[0] == str(payer)], range(1, last + 1)
            assert [output[1:3] for output in own] == [[amount, amount] for amount in amounts]
            assert payer % 2 == 0 or [self._answers[payer, amount][0] for amount in amounts] == own
        assert (await states_of(self.client, self._relay, "payees"))["shop"]["count"] == sum(sent)
