import asyncio

import pytest

from support import windows_app
from support.batch_windows import expected, observed, shuffled_events
from tasuki import SyncClient
from tasuki_controller.core.tuning import Tuning

pytestmark = pytest.mark.slow

CRAMPED = Tuning(mailbox_capacity=4, window_inputs=32, chunk_inputs=5, work_inputs=7, cached_cells=2)


@pytest.mark.parametrize("lateness", windows_app.LATENESSES)
@pytest.mark.parametrize(
    ("count", "batch", "hosts", "tuning"),
    [(1500, 10_000, 1, None), (80, 1, 3, None), (200, 50, 2, CRAMPED)],
    ids=["at once", "one by one", "cramped"],
)
async def test_windows_equal_a_batch_computation(embedded, lateness, count, batch, hosts, tuning):
    events, relay = shuffled_events(lateness, count), f"late-{lateness}"
    client = await embedded.start(*[windows_app.app] * hosts, tuning=tuning)
    for start in range(0, count, batch):
        await client.send_many(relay, events[start : start + batch])
    await client.advance(relay, 10**9)

    def observe():
        with SyncClient(embedded.address) as reader:
            return observed(reader, relay)

    assert await asyncio.to_thread(observe) == expected(events, lateness, windows_app.UNIT_MS)
