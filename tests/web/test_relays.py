import asyncio
import gzip

import pytest

from support.embedded import eventually, values_of
from support.web import app, failure
from tasuki_proto.v1 import client_pb2 as pb

LINES = {"Content-Type": "application/x-ndjson"}


async def test_a_send_is_applied_once_for_its_key(api):
    for _ in range(2):
        assert await api.post("/v1/relays/echo/send", [1, 2], key="k") == (202, {"accepted": 1})
    await api.embedded.client.send("echo", [1, 2], id="k")
    assert failure(await api.post("/v1/relays/echo/send", 3, key="k")) == (409, "input.id_conflict")
    assert await values_of(api.embedded.client, "echo") == [[1, 2]]


async def test_a_call_answers_with_the_list_of_values(api):
    path = "/v1/relays/counter/call"
    assert await api.post(path, {"k": "a"}, key="1") == (200, [1])
    assert await api.post(path, {"k": "a", "emits": 2}) == (200, [2, 2])
    assert await api.post(path, {"k": "a", "emits": 0}) == (200, [])
    assert await api.post(f"{path}?output=", {"k": "a"}) == (200, [])
    assert await api.post(path, {"k": "a"}, key="1") == (200, [1])
    assert failure(await api.post(f"{path}?output=other", {"k": "a"})) == (404, "output.not_found")
    assert failure(await api.post(path, {})) == (422, "input.bad_key")
    assert failure(await api.post("/v1/relays/echo/call", "fail")) == (422, "handler.non_retryable")


async def test_concurrent_callers_share_a_session_and_get_their_own_answers(api):
    relays = ["echo", "saga", "missing"] * 40
    answers = await asyncio.gather(*(api.post(f"/v1/relays/{relay}/call", n) for n, relay in enumerate(relays)))
    for n, (relay, (status, body)) in enumerate(zip(relays, answers, strict=True)):
        assert status == 404 if relay == "missing" else body == [n]
    assert len(api.world.sessions) == 1


async def test_one_loop_turn_is_one_message_and_a_bad_id_fails_only_its_caller(api, monkeypatch):
    shell, posted = api.embedded.controller.shell, []
    post, session = shell.post, api.embedded.controller.gateway.submits
    monkeypatch.setattr(shell, "post", lambda peer, message: (posted.append(message), post(peer, message)))
    calls = [("echo", ""), ("saga", ""), ("echo", "x" * 1025), ("echo", "id"), ("saga", "")]
    *_, refused, _, _ = answers = await asyncio.gather(
        *(session.submit(pb.VERB_CALL, b"1", id, relay=relay, output="out") for relay, id in calls),
        return_exceptions=True,
    )
    assert (refused.code, answers.count([b"1"])) == ("limit.exceeded", 4)
    [request] = [message for message in posted if getattr(message, "submits", None)]
    assert [len(submit.bodies) for submit in request.submits] == [2, 2]


async def test_json_lines_are_sent_in_order_and_once_for_their_key(api):
    text = "".join(f'"{n:0500}"\r\n\n' for n in range(1000)) + "null"
    for options in {"data": text}, {"data": gzip.compress(text.encode()), "headers": {"Content-Encoding": "gzip"}}:
        options["headers"] = options.get("headers", {}) | LINES
        assert await api.post("/v1/relays/echo/send", key="file", **options) == (202, {"accepted": 1001})
    assert await values_of(api.embedded.client, "echo") == [*(f"{n:0500}" for n in range(1000)), None]


async def test_json_lines_are_accepted_before_the_upload_ends(api):
    async def upload():
        yield b"1\n2"
        await eventually(lambda: values_of(api.embedded.client, "echo"))
        yield b"3\n"

    assert await api.post("/v1/relays/echo/send", data=upload(), headers=LINES) == (202, {"accepted": 2})
    assert await values_of(api.embedded.client, "echo") == [1, 23]


async def test_a_bad_line_is_named_and_only_those_before_it_are_accepted(api):
    status, error = await api.post("/v1/relays/echo/send", data="1\n\n2\n{\n3\n", headers=LINES)
    assert (status, error["code"]) == (400, "request.invalid")
    assert error["message"].startswith("line 4 ") and error["message"].endswith("before this: 2.")
    assert await values_of(api.embedded.client, "echo") == [1, 2]


async def test_no_lines_still_need_a_relay(api):
    assert await api.post("/v1/relays/echo/send", data="\n", headers=LINES) == (202, {"accepted": 0})
    assert failure(await api.post("/v1/relays/missing/send", data="\n", headers=LINES)) == (404, "relay.not_found")


@pytest.mark.parametrize(("input", "status"), [(1, "completed"), ("fail", "compensated")])
async def test_a_run_answers_with_its_outcome_and_can_be_read(api, input, status):
    code, outcome = await api.post("/v1/relays/saga/run", input)
    assert (code, outcome["status"]) == (200, status)
    code, run = await api.get(f"/v1/relays/saga/runs/{outcome['id']}")
    assert (code, run["status"], run["input"]) == (200, status, input)
    cancelled = await api.post(f"/v1/relays/saga/runs/{outcome['id']}/cancel")
    assert cancelled == (200, {"cancelled": status != "completed"})


async def test_a_run_can_be_started_then_cancelled(api):
    await api.embedded.stop_hosts()
    async with api.open("POST", "/v1/relays/saga/run?wait=false", key="a/b", data="1") as response:
        assert (response.status, await response.json()) == (202, {"id": "a/b"})
    path = response.headers["Location"]
    assert (await api.get(path))[1]["status"] == "running"
    assert await api.post(f"{path}/cancel") == (200, {"cancelled": True})
    assert (await api.get(f"{path}?wait=true"))[1]["error"]["code"] == "run.cancelled"


async def test_a_run_is_undone_at_its_deadline(api):
    await api.embedded.stop_hosts()
    assert (await api.post("/v1/relays/saga/run?deadline=0.01", 1))[1]["error"]["code"] == "run.deadline"


async def test_runs_that_are_not_there(api):
    assert failure(await api.post("/v1/relays/echo/run", 1)) == (409, "relay.not_steps")
    assert failure(await api.get("/v1/relays/saga/runs/x")) == (404, "run.not_found")
    assert failure(await api.post("/v1/relays/saga/runs/x/cancel")) == (404, "run.not_found")


async def test_a_call_that_timed_out_is_answered_when_repeated(api):
    await api.embedded.stop_hosts()
    assert failure(await api.post("/v1/relays/counter/call?timeout=0.01", {"k": 1}, key="k")) == (504, "call.timeout")
    await api.embedded.add_host(app)
    assert await api.post("/v1/relays/counter/call", {"k": 1}, key="k") == (200, [1])
    assert await values_of(api.embedded.client, "counter") == [1]


@pytest.mark.parametrize("headers", [{}, LINES])
async def test_a_file_may_begin_with_a_byte_order_mark(api, headers):
    async with api.open("POST", "/v1/relays/echo/send", data="7\r\n".encode("utf-8-sig"), headers=headers) as response:
        assert response.status == 202
    assert await values_of(api.embedded.client, "echo") == [7]


async def test_lines_are_numbered_across_batches(api):
    async with api.open(
        "POST",
        "/v1/relays/echo/send",
        data=b"1\n" + b"\n" * 9000 + b"2\n{\n",
        headers={"Content-Type": "application/jsonl"},
    ) as response:
        message = (await response.json())["message"]
    assert "line 9,003 " in message and message.endswith("before this: 2.")
