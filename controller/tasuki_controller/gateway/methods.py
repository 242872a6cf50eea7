"""The RPCs that a controller serves."""

from google.protobuf import message_factory
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message

from tasuki_proto.v1 import admin_pb2, client_pb2, cluster_pb2, host_pb2, peer_pb2

SERVICES: list[ServiceDescriptor] = [
    host_pb2.DESCRIPTOR.services_by_name["HostService"],
    client_pb2.DESCRIPTOR.services_by_name["ClientService"],
    admin_pb2.DESCRIPTOR.services_by_name["AdminService"],
    cluster_pb2.DESCRIPTOR.services_by_name["ClusterService"],
]
# For other controllers alone, so it is not among those that tools are shown.
PEER_SERVICE: ServiceDescriptor = peer_pb2.DESCRIPTOR.services_by_name["PeerService"]

BY_REQUEST: dict[type[Message], MethodDescriptor] = {
    message_factory.GetMessageClass(method.input_type): method
    for service in (*SERVICES, PEER_SERVICE)
    for method in service.methods
}


def path_of(method: MethodDescriptor) -> str:
    return f"/{method.containing_service.full_name}/{method.name}"
