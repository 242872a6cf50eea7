import asyncio

import pytest

from tasuki import NonRetryable, State, Tasklet, change


class Count(State):
    count: int = 0

    @change
    def counted(self) -> None:
        self.count += 1


@pytest.mark.parametrize(("failure", "inputs"), [(RuntimeError, 1), (NonRetryable, 2)])
async def test_a_branch_that_outlives_its_failed_attempt_changes_nothing(serve, failure, inputs):
    gate, branches = asyncio.Event(), []

    class Counter(Tasklet, name="counter"):
        async def run(self, input: int, state: Count, ctx) -> None:
            async def branch():
                await gate.wait()
                state.counted()

            branches.append(asyncio.create_task(branch()))
            if len(branches) == 1:
                raise failure("another branch failed")
            gate.set()
            await asyncio.wait(branches)

    client = await serve(Counter())
    await client.send_many("r", range(inputs))
    await client.drain("r")
    assert await client.state("r", "counter") == {"count": 1}
    assert branches[0].exception().code == "ctx.expired"
