"""A gRPC client with none of Tasuki's stubs finds the services by reflection, and checks their health."""

import grpc
import pytest
from google.protobuf import descriptor_pool, message_factory
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from support.cluster import ROOT
from tasuki_proto import transport


@pytest.fixture
def channel(cluster):
    cluster.start_controller()
    transport.prepare_process()
    with grpc.insecure_channel(cluster.address, [("grpc.enable_http_proxy", 0)]) as channel:
        yield channel


def test_reflection_is_enough_to_send_and_to_administer(cluster, channel):
    cluster.start_host(ROOT / "examples/flights.py")
    database = ProtoReflectionDescriptorDatabase(channel)
    # A pool of its own, which knows only what the server says.
    pool = descriptor_pool.DescriptorPool(database)

    def call(service, name, **fields):
        method = pool.FindServiceByName(f"tasuki.v1.{service}").methods_by_name[name]
        request, response = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        rpc = channel.unary_unary(f"/tasuki.v1.{service}/{name}", request.SerializeToString, response.FromString)
        return rpc(request(**fields), timeout=30)

    assert {"tasuki.v1.ClientService", "tasuki.v1.AdminService"} <= set(database.get_services())
    call("ClientService", "Send", relay="flights", json='{"origin": "CTS", "delay": 4}')
    call("ClientService", "Drain", relay="flights")
    [relay] = call("AdminService", "ListRelays").relays
    assert (relay.name, relay.settled) == ("flights", 1)
    assert [cell.key for cell in call("AdminService", "ListCells", relay="flights", node="delays").cells] == ["CTS"]
    with pytest.raises(grpc.RpcError) as caught:
        call("AdminService", "DescribeRelay", relay="missing")
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    assert ("tasuki-code", "relay.not_found") in caught.value.trailing_metadata()


def test_health(channel):
    check = health_pb2_grpc.HealthStub(channel).Check
    for service in "", "tasuki.v1.ClientService", "tasuki.v1.AdminService", "tasuki.v1.HostService":
        answer = check(health_pb2.HealthCheckRequest(service=service), timeout=30)
        assert answer.status == health_pb2.HealthCheckResponse.SERVING
    with pytest.raises(grpc.RpcError) as caught:
        check(health_pb2.HealthCheckRequest(service="other"), timeout=30)
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
