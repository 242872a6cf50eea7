"""`Send` and `Call`, as a client with nothing but gRPC uses them."""

import asyncio
import json

import grpc
import pytest

from tasuki_proto import transport
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_proto.v1 import client_pb2_grpc


@pytest.fixture
async def stub(jobs, cluster):
    jobs.start()
    async with transport.open_channel(cluster.address) as channel:
        yield client_pb2_grpc.ClientServiceStub(channel)


async def totals(call):
    return [json.loads(value)["total"] for value in (await call).json]


async def refusal(request):
    with pytest.raises(grpc.aio.AioRpcError) as caught:
        await request
    return caught.value.code(), transport.rpc_error(caught.value).code


async def test_send_and_call_apply_an_id_once(stub):
    for id in "", "", "one", "one":
        await stub.Send(pb.SendRequest(relay="def", json='{"key": "a"}', id=id), timeout=30)
    for id, total in ("", 4), ("two", 5), ("two", 5), ("", 6):
        assert await totals(stub.Call(pb.CallRequest(relay="def", json='{"key": "a"}', id=id), timeout=30)) == [total]
    assert await totals(stub.Call(pb.CallRequest(relay="def", json='{"key": "a"}', output=""), timeout=30)) == []


async def test_errors_carry_a_status_and_a_code(stub):
    missing, failed = grpc.StatusCode.NOT_FOUND, grpc.StatusCode.FAILED_PRECONDITION
    assert await refusal(stub.Send(pb.SendRequest(relay="nowhere", json="1"))) == (missing, "relay.not_found")
    assert await refusal(stub.Call(pb.CallRequest(relay="def", json="1", output="no"))) == (missing, "output.not_found")
    for body in '{"key": "a", "amount": "x"}', "{", "":
        status, _ = await refusal(stub.Call(pb.CallRequest(relay="def", json=body), timeout=30))
        assert status == failed
    await stub.Send(pb.SendRequest(relay="def", json='{"key": "a"}', id="one"))
    conflict = stub.Send(pb.SendRequest(relay="def", json='{"key": "b"}', id="one"))
    assert await refusal(conflict) == (failed, "input.id_conflict")


async def test_a_call_that_its_caller_gave_up_can_be_joined_by_id(stub, jobs):
    request = pb.CallRequest(relay="def", json='{"key": "a", "do": "wait"}', id="slow")
    abandoned = stub.Call(request)
    await asyncio.to_thread(jobs.wait_for, "start")
    abandoned.cancel()
    again = stub.Call(request, timeout=30)
    jobs.open()
    assert await totals(again) == [1]
