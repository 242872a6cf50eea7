import pytest

from support.kit_app import START, app


@pytest.fixture
async def h(harness):
    return await harness(app, start=START)
