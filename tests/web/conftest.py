import logging
import socket
from contextlib import ExitStack

import pytest

from support.web import Api, app, connect


@pytest.fixture
async def api(embedded, caplog):
    """Its ports are held but not listened on, so no other test is given them during a restart."""
    with ExitStack() as stack:
        for name in "address", "http_address":
            holder = stack.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind(("127.0.0.1", 0))
            setattr(embedded, name, f"127.0.0.1:{holder.getsockname()[1]}")
        await embedded.start(app)
        async with connect() as http:
            yield Api(embedded, http)
    assert [record.getMessage() for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []
