"""The TypeScript transport against controllers that require TLS, a certificate and a token."""

import asyncio
import json
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from support import typescript
from support.secured import WRONG, Authority, Secured

pytestmark = typescript.needs_node


async def test_the_right_credentials_work_and_each_mistake_is_named(tmp_path, capfd):
    async with AsyncExitStack() as stack:
        for name in "mutual", "misnamed", "plain":
            (tmp_path / name).mkdir()
        mutual, misnamed, plain = systems = [Secured(tmp_path / name) for name in ("mutual", "misnamed", "plain")]
        clients = Authority(tmp_path, "clients")
        good, bad = clients.issue("good"), mutual.ca.issue("bad")
        mutual.access = replace(mutual.access, client_ca=clients.path)
        mutual.credentials |= {"client_cert": good[0], "client_key": good[1]}
        misnamed.ca.issue("server", "other.example")
        plain.without_tls()
        for system in systems:
            stack.push_async_callback(system.close)
            await (system.start() if system is misnamed else system.serve())

        token, token_file = mutual.tokens["client"], tmp_path / "token"
        token_file.write_text(f"\ufeff{token}\r\n")
        variables = {"TOKEN": token, "CA": mutual.ca.path, "CLIENT_CERT": good[0], "CLIENT_KEY": good[1]}
        bare = {"ca": "", "clientCert": "", "clientKey": ""}
        cases = [
            ({}, "ok", ""),
            ({"tokenFile": token_file, "controller": mutual.address.replace("127.0.0.1", "localhost")}, "ok", ""),
            (bare | {"controller": plain.address, "token": plain.tokens["client"]}, "ok", ""),
            ({"token": ""}, "access.unauthenticated", "needs a token"),
            ({"token": WRONG}, "access.unauthenticated", "does not know"),
            ({"token": mutual.tokens["host"]}, "access.denied", "client"),
            (bare, "access.tls_failed", "speaks TLS"),
            ({"ca": clients.path}, "access.tls_failed", "not trusted"),
            ({"controller": misnamed.address, "ca": misnamed.ca.path}, "access.tls_failed", "ALTNAME"),
            ({"controller": plain.address}, "access.tls_failed", "does not speak TLS"),
            ({"clientCert": "", "clientKey": ""}, "access.tls_failed", "client certificate"),
            ({"clientCert": bad[0], "clientKey": bad[1]}, "access.tls_failed", "client certificate"),
            ({"clientKey": ""}, "access.misconfigured", "both"),
            ({"clientKey": bad[1]}, "access.misconfigured", "must be that of"),
            ({"clientKey": good[1].read_text()}, "access.misconfigured", "PEM text"),
            ({"ca": token_file}, "access.misconfigured", "not the PEM file"),
            ({"tokenFile": token}, "access.misconfigured", "ENOENT"),
            ({"token": f"Bearer {token}"}, "access.misconfigured", "one word"),
            ({"controller": f"https://me:{token}@localhost:1"}, "request.invalid", "host:port"),
        ]
        printed = await asyncio.to_thread(
            typescript.run,
            Path(__file__).with_name("connect.ts"),
            mutual.address,
            json.dumps([options for options, _, _ in cases], default=str),
            **{f"TASUKI_{name}": str(value) for name, value in variables.items()},
        )

    for (options, code, words), found in zip(cases, json.loads(printed), strict=True):
        assert set(found["results"]) == {code} and words in found["text"], options
    for secret in *mutual.tokens.values(), plain.tokens["client"], WRONG, good[1].read_text().splitlines()[1]:
        assert secret not in printed
    # What gRPC's server logs when a client names a server that the certificate does not list.
    assert "No match found for server name" not in capfd.readouterr().err
