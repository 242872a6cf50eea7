"""The handshake that finds out whether TLS is why a connection fails."""

import asyncio
import gc
import socket
import time

import pytest
import uvloop

from tasuki_proto import handshakes
from tasuki_proto.targets import Target


@pytest.mark.parametrize(("hangs_up", "turns"), [(True, 0), (True, 1), (True, 2), (False, 0)])
def test_a_process_frozen_as_it_connects_blames_nothing_and_logs_nothing(hangs_up, turns, monkeypatch, caplog):
    monkeypatch.setattr(handshakes, "_HANDSHAKE_SECONDS", 0.02)

    async def look(listener):
        looking = asyncio.create_task(handshakes.mismatch(Target(f"127.0.0.1:{listener.getsockname()[1]}")))
        await asyncio.sleep(0)
        with listener.accept()[0] as connection:
            if hangs_up:
                connection.shutdown(socket.SHUT_WR)
            for _ in range(turns):
                await asyncio.sleep(0)
            time.sleep(0.05)
            assert await looking is None
            await asyncio.sleep(0.05)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        uvloop.run(look(listener))
    gc.collect()
    assert not caplog.records
