"""The gRPC services. They only carry messages between peers and the shell."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn, cast

import grpc
from google.protobuf import message_factory
from google.protobuf.descriptor import ServiceDescriptor
from google.protobuf.message import Message

from tasuki_controller import parsing
from tasuki_controller.backups import Archives
from tasuki_controller.core.sessions import SESSION_ID_BYTES
from tasuki_controller.shell import Shell
from tasuki_proto import transport
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import admin_pb2, client_pb2, host_pb2
from tasuki_proto.wire import from_wire, to_wire

Context = grpc.aio.ServicerContext[Any, Any]
Inbound = asyncio.Queue[Message | TasukiError]
# Takes a verb, JSON, an id and further fields of a `Submit`, and gives the values of the answer.
Submit = Callable[..., Awaitable[list[bytes]]]

SERVICES: list[ServiceDescriptor] = [
    host_pb2.DESCRIPTOR.services_by_name["HostService"],
    client_pb2.DESCRIPTOR.services_by_name["ClientService"],
    admin_pb2.DESCRIPTOR.services_by_name["AdminService"],
]

# That of the unary RPC or the HTTP request in hand.
traceparent = ContextVar("traceparent", default="")

# The status travels in a header, which peers cap at a few KiB once it is percent-encoded.
_STATUS_BYTES = 2000
_ACCESS_STATUS = {
    "access.unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "access.denied": grpc.StatusCode.PERMISSION_DENIED,
}
# With more than this waiting to go to a peer, nothing more is read from it until they have gone.
_UNREAD_MESSAGES = 64


class Services:
    def __init__(self, shell: Shell, submit: Submit | None = None) -> None:
        """`submit` carries the unary RPCs that are operations of a session. By default each has one of its own."""
        self._shell = shell
        self._handling: set[asyncio.Task[Any]] = set()
        self._submit: Submit = submit or self._submit_alone
        self._special: dict[type[Message], Callable[[Any], Awaitable[Message]]] = {
            client_pb2.SendRequest: self._send,
            client_pb2.CallRequest: self._call,
            client_pb2.StartRunRequest: self._start_run,
            client_pb2.StartTaskRequest: self._start_task,
            client_pb2.SignalTaskRequest: self._signal,
            client_pb2.AppendEntryRequest: self._append,
        }

    async def answer(self, request: Message) -> Any:
        """The response to any unary RPC, by whatever protocol it came. Raises `TasukiError`."""
        return await self._special.get(type(request), self._ask)(request)

    def handlers(self, archives: Archives) -> Iterator[grpc.GenericRpcHandler]:
        for service in SERVICES:
            methods = {}
            for method in service.methods:
                parse = partial(parsing.parse, message_factory.GetMessageClass(method.input_type))
                response = message_factory.GetMessageClass(method.output_type)
                if method.client_streaming:
                    handler = grpc.stream_stream_rpc_method_handler(
                        self._stream(response), parse, response.SerializeToString
                    )
                elif method.server_streaming:
                    handler = grpc.unary_stream_rpc_method_handler(
                        partial(_send_backup, archives, self._shell), parse, response.SerializeToString
                    )
                else:
                    handler = grpc.unary_unary_rpc_method_handler(self._unary, parse, response.SerializeToString)
                methods[method.name] = handler
            yield grpc.method_handlers_generic_handler(service.full_name, methods)

    async def ended(self) -> None:
        """A server that has stopped has only cancelled its handlers. If the loop ends first, gRPC logs tracebacks."""
        if self._handling:
            await asyncio.wait(self._handling)

    @contextmanager
    def _peer(self) -> Iterator[tuple[int, Inbound]]:
        inbound: Inbound = asyncio.Queue()
        peer = self._shell.connect(inbound.put_nowait)
        self._handling.add(task := cast(asyncio.Task[Any], asyncio.current_task()))
        try:
            yield peer, inbound
        finally:
            self._handling.discard(task)
            self._shell.disconnect(peer)

    def _stream(self, response: Callable[..., Message]) -> Callable[..., Any]:
        shell = self._shell

        async def read(peer: int, inbound: Inbound, context: Context) -> None:
            while (request := await context.read()) is not grpc.aio.EOF:
                if isinstance(request, TasukiError):
                    # The writer ends the stream.
                    inbound.put_nowait(request)
                    await asyncio.Future()
                shell.post(peer, request)
                await shell.disk_keeps_up.wait()
                if inbound.qsize() > _UNREAD_MESSAGES:
                    await inbound.join()

        async def write(inbound: Inbound, context: Context) -> None:
            # gRPC raises this when the peer has gone.
            with suppress(grpc.aio.InternalError):
                while not isinstance(message := await inbound.get(), TasukiError):
                    await context.write(message)
                    inbound.task_done()
                await context.write(response(error=to_wire(message)))

        async def serve(_: AsyncIterator[Message], context: Context) -> None:
            await context.send_initial_metadata(((transport.ADMITTED_HEADER, "1"),))
            with self._peer() as (peer, inbound):
                tasks = map(asyncio.create_task, (read(peer, inbound, context), write(inbound, context)))
                await transport.first_to_end(*tasks)

        return serve

    async def _unary(self, request: Message | TasukiError, context: Context) -> Any:
        traceparent.set(next((str(v) for name, v in context.invocation_metadata() or () if name == "traceparent"), ""))
        try:
            if isinstance(request, TasukiError):
                raise request
            return await self.answer(request)
        except TasukiError as error:
            await abort(context, error.code, error.message)

    async def _ask(self, request: Message) -> Message:
        with self._peer() as (peer, inbound):
            self._shell.post(peer, request)
            answer = await inbound.get()
        if isinstance(answer, TasukiError):
            raise answer
        return answer

    async def _send(self, request: client_pb2.SendRequest) -> Message:
        await self._submit(client_pb2.VERB_SEND, request.json, request.id, relay=request.relay)
        return client_pb2.SendResponse()

    async def _call(self, request: client_pb2.CallRequest) -> Message:
        output = request.output if request.HasField("output") else "out"
        values = await self._submit(client_pb2.VERB_CALL, request.json, request.id, relay=request.relay, output=output)
        return client_pb2.CallResponse(json=[value.decode(errors="replace") for value in values])

    async def _start_run(self, request: client_pb2.StartRunRequest) -> Message:
        id, seconds = request.id or new_id(), request.deadline_seconds if request.HasField("deadline_seconds") else None
        await self._submit(client_pb2.VERB_START_RUN, request.json, id, relay=request.relay, deadline_seconds=seconds)
        return client_pb2.StartRunResponse(id=id)

    async def _start_task(self, request: client_pb2.StartTaskRequest) -> Message:
        id = request.id or new_id()
        fields = {"kind": request.kind, "conversation": request.conversation, "background": request.background}
        await self._submit(client_pb2.VERB_START_TASK, request.json, id, **fields)
        return client_pb2.StartTaskResponse(id=id)

    async def _signal(self, request: client_pb2.SignalTaskRequest) -> Message:
        fields = {"name": request.name, "dedupe_id": request.dedupe_id}
        values = await self._submit(client_pb2.VERB_SIGNAL, request.json or "null", request.id, **fields)
        return client_pb2.SignalTaskResponse(delivered=values[0] == b"true")

    async def _append(self, request: client_pb2.AppendEntryRequest) -> Message:
        fields = {"conversation": request.conversation, "name": request.kind}
        values = await self._submit(client_pb2.VERB_APPEND, request.json, "", **fields)
        return client_pb2.AppendEntryResponse(offset=int(values[0]))

    async def _submit_alone(self, verb: client_pb2.Verb.ValueType, json: str, id: str, **fields: Any) -> list[bytes]:
        """A session of one operation."""
        submit = client_pb2.Submit(first_ticket=1, verb=verb, bodies=[json.encode()], ids=[id], **fields)
        if parent := traceparent.get():
            submit.traceparents[0] = parent
        with self._peer() as (peer, inbound):
            session = secrets.token_bytes(SESSION_ID_BYTES)
            self._shell.post(peer, client_pb2.SessionRequest(open=session, submits=[submit]))
            try:
                await inbound.get()
                response = cast(client_pb2.SessionResponse, await inbound.get())
            finally:
                self._shell.post(peer, client_pb2.SessionRequest(close=True))
        for refusal in response.refusals:
            raise from_wire(refusal.error)
        return list(response.values)


async def _send_backup(archives: Archives, shell: Shell, request: Message, context: Context) -> None:
    try:
        async with aclosing(archives.stream(shell.world.shard())) as responses:
            async for response in responses:
                await context.write(response)
    except TasukiError as error:
        await abort(context, error.code, error.message)


async def abort(context: Context, code: str, message: str) -> NoReturn:
    status = grpc.StatusCode.NOT_FOUND if code.endswith(".not_found") else grpc.StatusCode.FAILED_PRECONDITION
    status = _ACCESS_STATUS.get(code, status)
    details = message.encode()[:_STATUS_BYTES].decode(errors="ignore")
    await context.abort(status, details, ((transport.CODE_TRAILER, code),))
