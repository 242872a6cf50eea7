"""The fixtures `harness` and `sync_harness`. The rest of Tasuki is imported when one is first used."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack
from typing import TYPE_CHECKING, Any

import pytest

import tasuki_testkit

if TYPE_CHECKING:
    from tasuki import App
    from tasuki_testkit import Harness, SyncHarness

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:
    # AnyIO's plugin runs plain fixtures that are async.
    from pytest import fixture as async_fixture  # type: ignore[no-redef]


@async_fixture
async def harness() -> AsyncIterator[Callable[..., Awaitable[Harness]]]:
    """`h = await harness(app)` starts a `Harness`, which is closed after the test."""
    async with AsyncExitStack() as stack:

        async def start(app: App, **options: Any) -> Harness:
            return await stack.enter_async_context(tasuki_testkit.Harness(app, **options))

        yield start


@pytest.fixture
def sync_harness() -> Iterator[Callable[..., SyncHarness]]:
    """`h = sync_harness(app)` starts a `SyncHarness`, which is closed after the test."""
    with ExitStack() as stack:
        yield lambda app, **options: stack.enter_context(tasuki_testkit.SyncHarness(app, **options))
