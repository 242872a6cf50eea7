import asyncio

import pytest

from tasuki import Client, SyncClient
from tasuki_controller.core.tuning import Tuning


class Threaded:
    """A `SyncClient` with the face of a `Client`, so that one suite tests both."""

    def __init__(self, *arguments, **options):
        self._client = SyncClient(*arguments, **options)

    @property
    def admin(self):
        admin = object.__new__(Threaded)
        admin._client = self._client.admin
        return admin

    def __getattr__(self, name):
        method = getattr(self._client, name)

        async def iterate(*arguments, **options):
            items = await asyncio.to_thread(method, *arguments, **options)
            while (item := await asyncio.to_thread(next, items, None)) is not None:
                yield item

        if name in ("read", "cells", "dead_letters"):
            return iterate
        return lambda *arguments, **options: asyncio.to_thread(method, *arguments, **options)


@pytest.fixture(params=[Client, Threaded], ids=["async", "sync"])
async def connect(request, embedded):
    """Makes clients of the embedded controller."""
    clients = []

    def make(**options):
        clients.append(request.param(embedded.address, **options))
        return clients[-1]

    yield make
    for client in clients:
        await client.close()


@pytest.fixture
async def client(embedded, app, connect):
    # Small pages make every listing span several.
    await embedded.start(app, tuning=Tuning(page_records=3, page_bytes=64))
    return connect()
