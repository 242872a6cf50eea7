"""Inputs, starts, signals and entries, each of which goes by the shared session with its shard."""

from collections.abc import Coroutine
from typing import Any

from google.protobuf.message import Message

from tasuki_controller.gateway import lookup
from tasuki_controller.gateway.gathering import end_all
from tasuki_controller.gateway.owners import Owners
from tasuki_controller.gateway.session import SharedSession
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_id
from tasuki_proto.sharding import shard_of, shard_of_conversation
from tasuki_proto.v1 import client_pb2 as pb


class Submits:
    def __init__(self, owners: Owners) -> None:
        self._owners = owners
        self._sessions: dict[int, SharedSession] = {}

    def _session(self, index: int) -> SharedSession:
        if (session := self._sessions.get(index)) is None or session.failure:
            session = self._sessions[index] = SharedSession(self._owners, index)
        return session

    def submit(
        self, verb: pb.Verb.ValueType, body: bytes, id: str, *, is_checked: bool = True, **fields: Any
    ) -> Coroutine[Any, Any, list[bytes]]:
        """One operation, with further fields of a `Submit`. If its body `is_checked`, it shares that with others."""
        if (count := self._owners.count) == 1:
            index = 0
        elif verb == pb.VERB_SIGNAL:
            return self._look_and_signal(body, id, fields)
        elif conversation := fields.get("conversation"):
            index = shard_of_conversation(conversation, count)
        else:
            index = shard_of(fields.get("relay", id), count)
        return self._session(index).submit(verb, body, id, fields, is_checked)

    async def _look_and_signal(self, body: bytes, id: str, fields: dict[str, Any]) -> list[bytes]:
        try:
            return await self._session(shard_of(id, self._owners.count)).submit(pb.VERB_SIGNAL, body, id, fields, False)
        except TasukiError as error:
            if error.code != lookup.NOT_FOUND or (index := await lookup.after_miss(self._owners, id)) is None:
                raise
        return await self._session(index).submit(pb.VERB_SIGNAL, body, id, fields, False)

    async def send_many(self, relay: str, bodies: list[bytes], ids: list[str]) -> None:
        await self._session(shard_of(relay, self._owners.count)).send_many(relay, bodies, ids)

    async def close(self) -> None:
        await end_all(session.keeping for session in self._sessions.values())

    async def _text(self, verb: pb.Verb.ValueType, json: str, id: str, **fields: Any) -> list[bytes]:
        return await self.submit(verb, json.encode(), id, is_checked=False, **fields)

    async def send(self, request: pb.SendRequest) -> Message:
        await self._text(pb.VERB_SEND, request.json, request.id, relay=request.relay)
        return pb.SendResponse()

    async def call(self, request: pb.CallRequest) -> Message:
        output = request.output if request.HasField("output") else "out"
        values = await self._text(pb.VERB_CALL, request.json, request.id, relay=request.relay, output=output)
        return pb.CallResponse(json=[value.decode(errors="replace") for value in values])

    async def start_run(self, request: pb.StartRunRequest) -> Message:
        id, seconds = request.id or new_id(), request.deadline_seconds if request.HasField("deadline_seconds") else None
        await self._text(pb.VERB_START_RUN, request.json, id, relay=request.relay, deadline_seconds=seconds)
        return pb.StartRunResponse(id=id)

    async def start_task(self, request: pb.StartTaskRequest) -> Message:
        id = request.id or new_id()
        fields = {"kind": request.kind, "conversation": request.conversation, "background": request.background}
        await self._text(pb.VERB_START_TASK, request.json, id, **fields)
        return pb.StartTaskResponse(id=id)

    async def signal(self, request: pb.SignalTaskRequest) -> Message:
        fields = {"name": request.name, "dedupe_id": request.dedupe_id}
        values = await self._text(pb.VERB_SIGNAL, request.json or "null", request.id, **fields)
        return pb.SignalTaskResponse(delivered=values[0] == b"true")

    async def append(self, request: pb.AppendEntryRequest) -> Message:
        fields = {"conversation": request.conversation, "name": request.kind}
        values = await self._text(pb.VERB_APPEND, request.json, "", **fields)
        return pb.AppendEntryResponse(offset=int(values[0]))


# The unary RPCs that are operations of a session.
VERBS: dict[type[Message], Any] = {
    pb.SendRequest: Submits.send,
    pb.CallRequest: Submits.call,
    pb.StartRunRequest: Submits.start_run,
    pb.StartTaskRequest: Submits.start_task,
    pb.SignalTaskRequest: Submits.signal,
    pb.AppendEntryRequest: Submits.append,
}
