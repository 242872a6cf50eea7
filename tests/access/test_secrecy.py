"""No token or key shows where people or other programs can read."""

import asyncio
import json
import traceback

import psutil
import pytest
import typer

from support.cluster import ROOT, wait_until
from support.commands import Commands
from support.secured import WRONG
from tasuki import Client, TasukiError
from tasuki_cli.main import cli
from tasuki_proto import targets

FLAGS = {"--token", "--token-file", "--ca", "--client-cert", "--client-key"}


def commands_of(group):
    for command in group.commands.values():
        yield from commands_of(command) if hasattr(command, "commands") else [command]


def test_every_command_that_connects_takes_credentials():
    flags = [
        {flag for each in command.params for flag in each.opts} for command in commands_of(typer.main.get_command(cli))
    ]
    connecting = [each for each in flags if "--controller" in each]
    assert len(connecting) > 30 and all(each >= FLAGS for each in connecting)


async def test_errors_reprs_and_help_have_no_secret(secured):
    secured.without_tls()
    await secured.start()
    token, key = secured.tokens["host"], secured.ca.issue("client")
    shown = [repr(targets.resolve(token=token)), repr(vars(Client(token=token)))]
    for credentials in [
        {"token": token},
        {"token": WRONG},
        {"token": f"{token}\nmore"},
        {"token_file": token},
        {"client_cert": key[0], "client_key": key[1].read_text()},
    ]:
        with pytest.raises(TasukiError) as caught:
            async with Client(secured.address, **credentials) as client:
                await client.drain("echo")
        shown += [repr(caught.value), *traceback.format_exception(caught.value)]
    for header in f"Bearer {token}\x01", f"Bearer {token}" + "x" * 9000, f"Bearer {WRONG}", f"Basic {token}":
        reader, writer = await asyncio.open_connection(*secured.http_address.split(":"))
        writer.write(f"GET /metrics HTTP/1.1\r\nHost: localhost\r\nAuthorization: {header}\r\n\r\n".encode())
        shown.append((await reader.read()).decode())
        assert '"code"' in shown[-1]
        writer.close()
    for command in ["host"], ["send"], ["task", "list"]:
        shown.append((await Commands(secured)(*command, "--help", TASUKI_TOKEN=token)).output)
        assert "TASUKI_TOKEN" in shown[-1]
    for secret in token, WRONG, key[1].read_text().splitlines()[1]:
        assert [text for text in shown if secret[:24] in text] == []


async def test_real_processes_work_by_role_and_leak_nothing(secured, cluster):
    access, tokens, ca = secured.access, secured.tokens, str(secured.ca.path)
    traced = {"OTEL_TRACES_EXPORTER": "console", "OTEL_BSP_SCHEDULE_DELAY": "20", "PYTHONUNBUFFERED": "1"}
    flags = (
        "--tokens",
        access.tokens,
        "--tls-cert",
        access.tls_cert,
        "--tls-key",
        access.tls_key,
        "--log-level",
        "debug",
    )
    listeners = "--listen", secured.address, "--http", secured.http_address
    controller = cluster.spawn("controller", "--data", secured.directory, *listeners, *flags, **traced)
    secured.address = cluster.address = controller.wait_for_log(r"listening on (\S+),")[1]
    secured.http_address = controller.wait_for_log(r"serving HTTP at https://(\S+)")[1]
    given = "--token", tokens["host"], f"--token={tokens['host']}", "--ca", ca
    parent = cluster.start_host(
        ROOT / "examples/flights.py", *given, "--processes", 2, "--log-level", "debug", **traced
    )
    try:
        wait_until(lambda: parent.log.count("is attached") == 2)
        shown = [" ".join(child.cmdline()) for child in psutil.Process(parent.pid).children()]
        assert len(shown) == 2

        tasuki = Commands(secured)
        as_client = {"TASUKI_TOKEN": tokens["client"], "TASUKI_CA": ca}
        await tasuki("send", "flights", ROOT / "examples/flights.csv", **as_client)
        answer = await tasuki("call", "flights", '{"origin": "X", "delay": 1}', "--token", tokens["client"], "--ca", ca)
        assert json.loads(answer.stdout)["flights"] == 1
        assert (await tasuki("read", "flights", **as_client)).stdout
        await tasuki("status", exits="access.denied", **as_client)
        await tasuki("status", "--token", WRONG, exits="access.unauthenticated", **as_client)
        shown.append((await tasuki("hosts", "list", "--token", tokens["admin"], **as_client)).output)
        async with secured.web(tokens["client"]) as http:
            parent_span = {"traceparent": f"00-{'7' * 32}-{'7' * 16}-01"}
            async with http.post("/v1/relays/flights/call", json={"origin": "X", "delay": 1}, headers=parent_span) as r:
                assert r.status == 200
            async with http.get("/metrics") as response:
                shown.append(await response.text())
                assert "tasuki_" in shown[-1]
        for process in controller, parent:
            process.wait_for_log("7" * 32)
    finally:
        parent.terminate()
        parent.wait()
    shown += [controller.log, parent.log, *(path.read_text("latin-1") for path in secured.directory.rglob("*.log"))]
    for secret in *tokens.values(), WRONG, access.tls_key.read_text().splitlines()[1]:
        assert [text for text in shown if secret in text] == []
