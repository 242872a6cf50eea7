"""The other cases, taken together, put all of the protocol on the wire."""

from tasuki_proto.v1 import host_pb2, task_pb2, topology_pb2

FILES = host_pb2.DESCRIPTOR, task_pb2.DESCRIPTOR, topology_pb2.DESCRIPTOR
# A host that has no bound of its own leaves it to the controller, and the suite's has no other shards to check with.
OPTIONAL = {"tasuki.v1.Kind.slots", "tasuki.v1.Hello.check_only"}


def test_every_field_and_enum_value_has_been_seen(rig):
    messages = [message for file in FILES for message in file.message_types_by_name.values()]
    enums = [enum for file in FILES for enum in file.enum_types_by_name.values()]
    enums += [enum for message in messages for enum in message.enum_types]
    fields = {field.full_name for message in messages for field in message.fields}
    values = {value.name for enum in enums for value in enum.values if value.number}
    unseen = (fields | values) - rig.wire.seen - OPTIONAL
    assert not unseen, f"no case has put these on the wire: {', '.join(sorted(unseen))}"
