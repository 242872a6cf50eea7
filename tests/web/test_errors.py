import gzip
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.embedded import values_of
from support.web import failure
from tasuki_controller.web import bodies
from tasuki_proto import limits, nesting

SEND = "/v1/relays/echo/send"
INVALID, TOO_MUCH = (400, "request.invalid"), (413, "limit.exceeded")
LINES = {"Content-Type": "application/jsonl"}


async def test_bodies_that_are_not_json(api):
    for body in b"", b"{", b"a=1", b"1 2", b"NaN", b'"\xff"', b'"\\ud800"', b"1\x0c", b"[1,]", b'"\n"':
        assert failure(await api.post(SEND, data=body)) == INVALID, body
    assert await values_of(api.embedded.client, "echo") == []


async def test_nesting(api):
    for path in SEND, "/v1/kinds/same/start", "/v1/rpc/GetStatus":
        for depth in 129, 400_000:
            assert failure(await api.post(path, data="[" * depth + "]" * depth)) == TOO_MUCH
    deepest = "[" * 128 + json.dumps('\\"' + "[" * 200 + "\\") + "]" * 128
    assert await api.post("/v1/relays/echo/call", data=deepest) == (200, [json.loads(deepest)])


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(120, 135), st.text('[]{}"\\a'), st.integers(0, 300)), min_size=1, max_size=3))
def test_nesting_is_judged_exactly(branches):
    def branch(depth, value, width):
        for level in range(depth - 2):
            value = [value] if level % 2 else {"]": value}
        return [value, *[[]] * width]

    text = json.dumps([branch(*each) for each in branches]).encode()
    deepest = max(depth for depth, _, _ in branches)
    assert nesting.is_too_deep(text) == (deepest > limits.NESTING)
    assert f"nests {deepest} deep; the limit is 128" in nesting.too_deep("it", text).message


async def test_size(api):
    largest = b'"%b"' % (b"x" * (limits.VALUE_BYTES - 2))
    await api.embedded.stop_hosts()
    assert await api.post(SEND, data=io.BytesIO(largest)) == (202, {"accepted": 1})
    packed = gzip.compress(b"1" * (limits.VALUE_BYTES + 1), 1)
    for headers in {}, LINES:
        assert failure(await api.post(SEND, data=packed, headers=headers | {"Content-Encoding": "gzip"})) == TOO_MUCH
    assert failure(await api.post(SEND, 1, key="é" * 513)) == TOO_MUCH


async def test_a_declared_size_is_refused_before_the_body_comes(api):
    head, error = await api.raw(f"POST {SEND} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 16777217\r\n\r\n".encode())
    assert (head.split()[1], error["code"]) == ("413", "limit.exceeded")
    assert "16,777,217" in error["message"]


async def test_parameters(api):
    for query in "timeout=0", "timeout=nan", "timeout=inf", "timeout=", "wait=1", "timout=1", "wait=true&wait=true":
        assert failure(await api.post(f"/v1/relays/saga/run?{query}", 1)) == INVALID, query


async def test_routes_and_methods(api):
    assert failure(await api.get("/v1/nothing")) == (404, "route.not_found")
    assert failure(await api.post("/v1/relays/missing/send", 1)) == (404, "relay.not_found")
    assert failure(await api.get(SEND)) == (405, "request.bad_method")
    async with api.open("GET", SEND) as response:
        assert response.headers["Allow"] == "POST"


@pytest.mark.parametrize(
    ("target", "header", "status"),
    [
        (SEND.encode(), b"no colon", 400),
        (SEND.encode(), b"Idempotency-Key: \xff", 400),
        (SEND.encode(), b"Content-Encoding: gzip", 400),
        (SEND.encode(), b"Expect: nothing", 417),
        (b"/v1/relays/\xff/send", b"A: b", 400),
        (b"/" + b"x" * 10_000, b"A: b", 400),
    ],
    ids=["header", "key", "encoding", "expect", "path", "length"],
)
async def test_what_aiohttp_would_answer_itself(api, target, header, status):
    request = b"POST %b HTTP/1.1\r\nHost: localhost\r\n%b\r\nContent-Length: 4\r\n\r\n1234" % (target, header)
    head, error = await api.raw(request)
    assert (int(head.split()[1]), error["code"]) == (status, "request.invalid")
    assert "X-Content-Type-Options: nosniff" in head


async def test_a_bug_is_logged_and_not_shown(api, monkeypatch, caplog):
    monkeypatch.setattr(bodies, "value", None)
    status, error = await api.post(SEND, 1)
    assert (status, error["code"]) == (500, "controller.failed")
    assert "NoneType" in caplog.text and "NoneType" not in error["message"]
    caplog.clear()
