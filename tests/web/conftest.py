import logging

import pytest

from support.web import Api, app, connect


@pytest.fixture
async def api(embedded, caplog):
    embedded.http_address = "127.0.0.1:0"
    await embedded.start(app)
    async with connect() as http:
        yield Api(embedded, http)
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []
