"""Which shard a name lives on, and the refusal of what has come to another."""

from google.protobuf.message import Message

from tasuki_controller.core.model import World
from tasuki_proto.sharding import shard_of_conversation
from tasuki_proto.v1 import admin_pb2, client_pb2

_ABOUT_CONVERSATIONS = (
    client_pb2.ReadEntriesRequest,
    client_pb2.ReadConversationStateRequest,
    client_pb2.AbortConversationRequest,
    client_pb2.WaitIdleRequest,
    admin_pb2.DeleteConversationRequest,
)


def of_new_task(world: World, id: str, conversation: str) -> int:
    return shard_of_conversation(conversation, world.meta.shards) if conversation else world.home_of(id)


def check_new_task(world: World, id: str, conversation: str) -> None:
    if conversation:
        check_conversation(world, conversation)
    else:
        world.check_home("task", id)


def check_conversation(world: World, id: str) -> None:
    world.check_home("conversation", id, shard_of_conversation(id, world.meta.shards))


def check_request(world: World, request: Message) -> None:
    """A relay's name is checked as it is looked up. A task may be on any shard."""
    if isinstance(request, _ABOUT_CONVERSATIONS) or (
        isinstance(request, admin_pb2.ListTasksRequest) and request.conversation
    ):
        check_conversation(world, request.conversation)
    elif isinstance(request, admin_pb2.AddScheduleRequest):
        world.check_home("schedule", request.schedule.name)
    elif isinstance(request, admin_pb2.NextTicksRequest | admin_pb2.RemoveScheduleRequest):
        world.check_home("schedule", request.name)
    elif isinstance(request, client_pb2.CreateRelayRequest):
        world.check_home("relay", request.instance)
