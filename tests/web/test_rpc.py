from support.web import failure
from tasuki_controller.web.rpc import METHODS


async def test_fields_keep_their_names_and_defaults(api):
    status, body = await api.post("/v1/rpc/GetStatus")
    assert (status, body["relay_count"], body["problems"], body["relays"][0]["dead_letters"]) == (200, 3, [], "0")


async def test_operations_of_a_session(api):
    assert await api.post("/v1/rpc/Call", {"relay": "echo", "json": "[1]"}) == (200, {"json": ["[1]"]})
    assert await api.post("/v1/rpc/Send", {"relay": "echo", "json": "2"}) == (200, {})
    assert await api.post("/v1/rpc/StartRun", {"relay": "saga", "json": "2", "id": "r"}) == (200, {"id": "r"})
    entry = {"conversation": "c", "kind": "note", "json": "1"}
    assert await api.post("/v1/rpc/AppendEntry", entry) == (200, {"offset": "0"})
    assert len(api.world.sessions) == 1


async def test_every_unary_rpc_is_there(api):
    for name in METHODS:
        status, body = await api.post(f"/v1/rpc/{name}", {})
        assert status < 500 and body.get("code") != "route.not_found", name
    for name in "Session", "Attach", "Nothing":
        assert failure(await api.post(f"/v1/rpc/{name}")) == (404, "route.not_found")


async def test_bodies_that_are_not_the_request(api):
    for body in [], None, {"other": 1}, {"relay": 1}, {"start": -1}, {"start": [1]}, {"start": 1e300}:
        assert failure(await api.post("/v1/rpc/Read", body)) == (400, "request.invalid"), body


async def test_health_and_readiness_need_no_host(api):
    await api.embedded.stop_hosts()
    assert await api.get("/healthz") == await api.get("/readyz") == (200, {"status": "ok"})
