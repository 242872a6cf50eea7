"""Tokens and certificates change under a running controller."""

import asyncio
import logging
from dataclasses import replace

import aiohttp
import pytest

from support import web
from support.embedded import collect, eventually, refused
from support.secured import Authority, status_of
from tasuki_controller.access import tokens
from tasuki_host.host import Host


async def logged(caplog, words):
    async def probe():
        return words in caplog.text

    await eventually(probe)


@pytest.fixture(autouse=True)
def info(caplog, monkeypatch):
    caplog.set_level(logging.INFO, "tasuki")
    # A command that ran in this process has turned it off.
    monkeypatch.setattr(logging.getLogger("tasuki"), "propagate", True)


async def test_revoking_a_token_ends_all_that_is_open_under_it_and_nothing_else(secured, caplog):
    keeper = await secured.serve()
    old = secured.new_token("old", "admin")
    await logged(caplog, "token old is added")
    host = Host(web.app, secured.address, **secured.credentials | {"token": old})
    hosting = asyncio.create_task(host.run())
    await host.registered.wait()
    task = await keeper.start("listener", 0)
    async with secured.connect(token=old) as client, secured.web(old) as http:
        await client.send("echo", 1)
        waits = client.wait(task), collect(client.read("echo", follow=True)), keeper.wait(task)
        *doomed, kept = map(asyncio.ensure_future, waits)
        waiting = asyncio.ensure_future(status_of(http.get(f"/v1/tasks/{task}?wait=true")))
        events = await http.get("/v1/relays/echo/outputs/out")
        await events.content.readuntil(b'"value":1}\n\n')

        tokens.revoke(secured.access.tokens, "old")
        for ended in hosting, *doomed:
            with refused("access.unauthenticated", "revoked"):
                await ended
        assert await waiting == 401
        with pytest.raises(aiohttp.ClientPayloadError):
            await events.read()
    assert len(await keeper.admin.hosts()) == 1
    await keeper.signal(task, "go", "on")
    assert (await kept).result == "on"
    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []


async def test_a_changed_role_takes_effect_and_a_broken_file_does_not(secured, caplog):
    client = await secured.start()
    text = secured.access.tokens.read_text()
    secured.access.tokens.write_text(secured.tokens["host"])
    await logged(caplog, "line 1 of")
    assert secured.tokens["host"] not in caplog.text
    assert await client.admin.hosts() == []
    secured.access.tokens.write_text(text.replace("admin admin", "admin client"))
    await logged(caplog, "client token admin is added")
    with refused("access.denied"):
        await client.admin.hosts()


async def test_a_renewed_certificate_and_client_ca_serve_new_connections(secured, caplog):
    old = secured.ca.issue("old")
    secured.access = replace(secured.access, client_ca=secured.ca.path)
    secured.credentials |= {"client_cert": old[0], "client_key": old[1]}
    client = await secured.serve()
    assert await client.call("echo", 0) == [0]
    secured.access.tls_key.write_text("half written")
    await logged(caplog, "stays in force")
    async with secured.connect() as during:
        assert await during.call("echo", 1) == [1]

    renewed = Authority(secured.files, "ca")
    new = renewed.issue("new")
    renewed.issue("server", "127.0.0.1")
    await logged(caplog, "is renewed")
    async with secured.connect(client_cert=new[0], client_key=new[1]) as after, secured.web(cert=new) as http:
        assert await after.call("echo", 2) == [2]
        assert await status_of(http.get("/healthz")) == 200
    async with secured.web(cert=old) as http:
        with pytest.raises(aiohttp.ClientConnectionError):
            await http.get("/healthz")
    assert await client.call("echo", 3) == [3]


async def test_peers_that_have_connected_before_wait_out_a_wrong_certificate(secured, caplog):
    client = await secured.serve()
    assert await client.call("echo", 1) == [1]
    await secured.stop_controller()
    secured.ca.issue("server", "other.example")
    await secured.start_controller()
    calling = asyncio.ensure_future(client.call("echo", 2))
    await logged(caplog, "is not trusted")
    secured.ca.issue("server", "127.0.0.1")
    assert await calling == [2]
