"""Every RPC and every route against every role. The tables here are written apart from the controller's own."""

import asyncio
import re
from contextlib import suppress

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from support.secured import ROLES, WRONG, status_of
from tasuki_controller.access import rules
from tasuki_controller.console.routes import STATIC
from tasuki_controller.web import app
from tasuki_proto import targets, transport

ADMIN, CLIENT, HOST, ANY = {"admin"}, {"admin", "client"}, {"admin", "host"}, set(ROLES)
PUBLIC = {*ROLES, "none", "wrong"}


def table(*rows):
    return {name.strip(): roles for roles, names in rows for name in names.split(",")}


RPCS = table(
    (HOST, "Attach"),
    (CLIENT, "Session, Send, Call, Drain, Advance, Read, MoveCursor, ReadCells, CreateRelay, ListSources"),
    (CLIENT, "ListDeadLetters, ResolveDeadLetters, DescribeRelay, StartRun, GetRun, CancelRun"),
    (CLIENT, "StartTask, GetTask, AbortTask, SignalTask"),
    (CLIENT, "AppendEntry, ReadEntries, ReadConversationState, AbortConversation, WaitIdle, Gather"),
    (ADMIN, "GetStatus, Explain, ListHosts, DrainHost, Backup"),
    (ADMIN, "ListRelays, PauseRelay, CompactNode, DropNode, DropReader, DeleteRelay, ListRuns, ResumeRun"),
    (ADMIN, "ListCells, DescribeCell, ReadCellHistory, ReleaseCell, DeleteCell"),
    (ADMIN, "ListKinds, ListTasks, ReadTaskTree, RetryTask, DeleteConversation"),
    (ADMIN, "AddSchedule, ListSchedules, NextTicks, RemoveSchedule, ListReturnedLetters, ResolveReturnedLetters"),
    (CLIENT, "LocateTask"),
    (ANY, "GetCluster, Check, List, Watch, ServerReflectionInfo"),
)
ROUTES = table(
    (CLIENT, "POST /v1/relays/{relay}/send, POST /v1/relays/{relay}/call, GET /v1/relays/{relay}/outputs/{name}"),
    (CLIENT, "POST /v1/relays/{relay}/run, GET /v1/relays/{relay}/runs/{id}, POST /v1/relays/{relay}/runs/{id}/cancel"),
    (CLIENT, "POST /v1/kinds/{kind}/start, POST /v1/kinds/{kind}/execute"),
    (CLIENT, "GET /v1/tasks/{id}, POST /v1/tasks/{id}/abort, POST /v1/tasks/{id}/signals/{name}"),
    (CLIENT, "POST /v1/rpc/{method}, GET /metrics"),
    (PUBLIC, "GET /healthz, GET /readyz, GET /openapi.json"),
)
CONSOLE = {"/", *(f"/console/{file.relative_to(STATIC).as_posix()}" for file in STATIC.rglob("*.*"))}


def callers(secured):
    return secured.tokens | {"none": "", "wrong": WRONG}


def expected(caller, roles):
    return "in" if caller in roles else "access.denied" if caller in ROLES else "access.unauthenticated"


def channel_of(secured, token):
    return transport.open_channel(targets.resolve(secured.address, **secured.credentials | {"token": token}))


async def served_methods(secured):
    """By asking the server, so that a service added anywhere is found."""
    async with channel_of(secured, secured.tokens["admin"]) as channel:
        question = reflection_pb2.ServerReflectionRequest(list_services="")
        [answer] = [
            it async for it in reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo([question])
        ]
    names = [service.name for service in answer.list_services_response.service]
    return [method for name in names for method in descriptor_pool.Default().FindServiceByName(name).methods]


async def grpc_verdict(channel, path):
    """Sends one empty message, which is a call of any shape."""
    call = channel.unary_stream(path)(b"")
    with suppress(grpc.aio.AioRpcError):
        await call.read()
        call.cancel()
        return "in"
    assert await call.code() not in (grpc.StatusCode.UNIMPLEMENTED, grpc.StatusCode.UNAVAILABLE), path
    code = (await call.trailing_metadata()).get(transport.CODE_TRAILER, "")
    return code if code.startswith("access.") else "in"


async def http_verdict(http, method, path):
    async with http.request(method, path) as response:
        if response.status not in (401, 403):
            assert response.status < 500, path
            return "in"
        code = (await response.json())["code"]
        assert (response.status, response.headers.get("WWW-Authenticate")) == (
            (403, None) if code == "access.denied" else (401, "Bearer")
        )
        return code


@pytest.mark.parametrize("tls", [True, False], ids=["tls", "plain"])
async def test_every_rpc_against_every_role(secured, tls):
    if not tls:
        secured.without_tls()
    await secured.start()
    methods = await served_methods(secured)
    assert sorted(method.name for method in methods) == sorted(RPCS), "give each RPC a rule, and a row here"
    paths = {method.name: f"/{method.containing_service.full_name}/{method.name}" for method in methods}
    assert set(paths.values()) == set(rules.RPCS)
    for caller, token in callers(secured).items():
        async with channel_of(secured, token) as channel:
            found = {name: await grpc_verdict(channel, path) for name, path in paths.items()}
        assert found == {name: expected(caller, roles) for name, roles in RPCS.items()}, caller


async def test_every_route_against_every_role(secured):
    secured.without_tls()
    await secured.start()
    router = app.build(secured.controller.gateway, secured.controller.metrics).router
    served = {(route.method, route.resource.canonical) for route in router.routes()}
    files = {f"{method} {path}": PUBLIC for method, path in served if path in CONSOLE and method in ("GET", "HEAD")}
    assert {" ".join(route) for route in served} - set(files) == set(ROUTES), "give each route a rule, and a row here"
    assert set(ROUTES) == set(rules.ROUTES)
    bridged = {f"POST /v1/rpc/{name}": RPCS[name] for name in app.rpc.METHODS}
    others = {"GET /nothing": ANY, "DELETE /healthz": ANY, "POST /": ANY, "POST /v1/rpc/%47etStatus": ADMIN}
    rows = ROUTES | files | bridged | others
    for caller, token in callers(secured).items():
        async with secured.web(token) as http:
            found = {row: await http_verdict(http, *re.sub(r"\{\w+\}", "x", row).split()) for row in rows}
        assert found == {row: expected(caller, roles) for row, roles in rows.items()}, caller


async def test_what_has_no_rule_is_refused_even_to_an_admin(secured, monkeypatch):
    await secured.start()
    monkeypatch.delitem(rules.RPCS, path := "/tasuki.v1.AdminService/GetStatus")
    monkeypatch.delitem(rules.ROUTES, "GET /healthz")
    async with channel_of(secured, secured.tokens["admin"]) as channel, secured.web(secured.tokens["admin"]) as http:
        assert await grpc_verdict(channel, path) == "access.denied"
        assert await http_verdict(http, "POST", "/v1/rpc/GetStatus") == "access.denied"
        assert await http_verdict(http, "GET", "/healthz") == "access.denied"


async def test_a_peer_is_refused_before_it_has_sent_a_message_or_a_body(secured):
    secured.without_tls()
    await secured.start()
    for token, status in ("", "UNAUTHENTICATED"), (secured.tokens["host"], "PERMISSION_DENIED"):
        async with channel_of(secured, token) as channel:
            for method in "Send", "Session":
                assert (await channel.stream_stream(f"/tasuki.v1.ClientService/{method}")().code()).name == status
    for extra in b"", b"Expect: 100-continue\r\n":
        reader, writer = await asyncio.open_connection(*secured.http_address.split(":"))
        writer.write(b"POST /v1/relays/echo/send HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n%b\r\n" % extra)
        assert await reader.readline() == b"HTTP/1.1 401 Unauthorized\r\n"
        writer.close()


async def test_only_the_header_carries_a_token_and_other_origins_stay_out(secured):
    await secured.start()
    token = secured.tokens["admin"]
    async with secured.web() as http:
        assert await status_of(http.get("/metrics", params={"access_token": token})) == 401
        for headers in {"Cookie": f"token={token}"}, {"Authorization": token}, {"Authorization": "Bearer é"}:
            assert await status_of(http.get("/metrics", headers=headers)) == 401
    async with secured.web(token) as http:
        own = {"Host": "tasuki.example", "Origin": "https://tasuki.example", "Sec-Fetch-Site": "same-origin"}
        assert await status_of(http.get("/metrics", headers=own)) == 200
        for other in (
            {"Origin": "https://other.example"},
            {"Origin": "http://tasuki.example"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert await status_of(http.get("/metrics", headers=own | other)) == 403


async def test_the_openapi_document_names_each_routes_roles(secured):
    await secured.start()
    async with secured.web() as http, http.get("/openapi.json") as response:
        paths = (await response.json())["paths"]
    documented = {
        f"{method.upper()} {path}": {role for need in operation["security"] for role in need["token"]} or PUBLIC
        for path, operations in paths.items()
        for method, operation in operations.items()
    }
    assert documented == ROUTES
