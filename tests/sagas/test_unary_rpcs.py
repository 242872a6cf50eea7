"""`StartRun` and `GetRun`, as a client with nothing but gRPC uses them."""

import json

import grpc
import pytest

from tasuki_proto import transport
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc


@pytest.fixture
async def stub(embedded, script):
    await embedded.start(script.chain("ab"))
    async with transport.open_channel(embedded.address) as channel:
        yield client_pb2_grpc.ClientServiceStub(channel)


async def start(stub, text, **fields):
    return (await stub.StartRun(pb.StartRunRequest(relay="r", json=text, **fields))).id


async def get(stub, id, wait=True):
    return json.loads((await stub.GetRun(pb.GetRunRequest(relay="r", id=id, wait=wait))).json or "null")


async def refusal(request):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await request
    return caught.value.code(), transport.rpc_error(caught.value).code


async def test_a_run_is_started_read_and_waited_for(stub, script):
    id = await start(stub, '{"wait": ["b"]}', deadline_seconds=3600)
    await script.reached("b")
    run = await get(stub, id, wait=False)
    assert (run["status"], run["waiting_on"]) == ("running", ["b"]) and run["deadline_at_ms"] > run["started_at_ms"]
    script.open("b")
    assert (await get(stub, id))["outputs"] == [{"wait": ["b"]}]


async def test_only_an_id_dedupes(stub):
    assert len({await start(stub, "{}", id=id) for id in ("", "", "one", "one")}) == 3
    assert await refusal(start(stub, "[]", id="one")) == (grpc.StatusCode.FAILED_PRECONDITION, "input.id_conflict")


async def test_an_unknown_run_is_empty_to_read_and_an_error_to_wait_for(stub):
    assert await get(stub, "nothing", wait=False) is None
    assert await refusal(get(stub, "nothing")) == (grpc.StatusCode.NOT_FOUND, "run.not_found")


@pytest.mark.parametrize("text", ["{", ""])
async def test_an_input_that_is_not_json_fails_its_run(stub, text):
    run = await get(stub, await start(stub, text))
    assert (run["status"], run["error"]["code"], run["input"]) == ("compensated", "input.invalid", text)


@pytest.mark.parametrize("seconds", [-1, float("nan"), float("inf")])
async def test_a_deadline_must_be_a_time(stub, seconds):
    assert (await refusal(start(stub, "{}", deadline_seconds=seconds)))[1] == "request.invalid"
