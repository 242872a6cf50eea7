"""A gRPC proxy between one host and the controller, which records what they say and can end or alter it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
from google.protobuf.message import Message

from support.cluster import wait_until
from tasuki_proto import transport
from tasuki_proto.parts import Joiner
from tasuki_proto.v1 import host_pb2 as pb

SERVICE = "tasuki.v1.HostService"
# The host's pings are its own affair, and a slow test must not be taken for a dead one.
OPTIONS = [*transport.stream_options(600), ("grpc.http2.max_ping_strikes", 0), ("grpc.enable_http_proxy", 0)]


def parts_of(message):
    """It, and every message in it."""
    yield message
    for field, value in message.ListFields():
        if isinstance(value, Message):
            yield from parts_of(value)
        elif field.message_type:
            for each in value.values() if field.message_type.GetOptions().map_entry else value:
                if isinstance(each, Message):
                    yield from parts_of(each)


def names_in(message):
    for field, value in message.ListFields():
        yield field.full_name
        if field.message_type and field.message_type.GetOptions().map_entry:
            field, value = field.message_type.fields_by_name["value"], value.values()
        if field.enum_type:
            for number in {value} if isinstance(value, int) else set(value):
                yield field.enum_type.values_by_number[number].name


class Transcript:
    """The messages of all hosts, in both directions."""

    def __init__(self):
        self._parts = []
        # The names of the fields that have been set, and of the enum values that they had.
        self.seen = set()

    def record(self, message):
        parts = list(parts_of(message))
        self.seen.update([name for part in parts for name in names_in(part)])
        self._parts += parts

    def mark(self):
        """Forgets the messages so far."""
        self._parts = []

    def all(self, message_type, **fields):
        """Those since the mark that have these values."""
        found = (part for part in self._parts[:] if isinstance(part, message_type))
        return [part for part in found if all(getattr(part, name) == value for name, value in fields.items())]

    def wait_for(self, message_type, **fields):
        return wait_until(lambda: self.all(message_type, **fields))[0]


class Tap:
    def __init__(self, controller, transcript, tls=None):
        self._controller, self._transcript = controller, transcript
        # Each may edit a message before it is passed on. If it returns true, the stream is cut instead.
        self.on_request = self.on_response = None
        self._calls = []
        self._open = threading.Event()
        self._open.set()
        transport.prepare_process()
        attach = grpc.stream_stream_rpc_method_handler(
            self._attach, pb.AttachRequest.FromString, pb.AttachResponse.SerializeToString
        )
        handlers = [grpc.method_handlers_generic_handler(SERVICE, {"Attach": attach})]
        self._server = grpc.server(ThreadPoolExecutor(8), handlers, options=OPTIONS)
        here = "127.0.0.1:0"
        port = self._server.add_secure_port(here, tls) if tls else self._server.add_insecure_port(here)
        self.address = f"127.0.0.1:{port}"
        self._server.start()

    def _attach(self, requests, context):
        self._open.wait()
        token = [pair for pair in context.invocation_metadata() if pair[0] == "authorization"]
        with grpc.insecure_channel(self._controller, [*OPTIONS, ("grpc.use_local_subchannel_pool", 1)]) as channel:
            attach = channel.stream_stream(
                f"/{SERVICE}/Attach", pb.AttachRequest.SerializeToString, pb.AttachResponse.FromString
            )
            call = attach(self._passed(requests, "on_request"), metadata=token)
            self._calls.append(call)
            context.add_callback(call.cancel)
            context.send_initial_metadata(call.initial_metadata() or ())
            yield from self._passed(call, "on_response")
            call.cancel()
        if call.code() == grpc.StatusCode.CANCELLED:
            context.abort(grpc.StatusCode.UNAVAILABLE, "the suite cut the stream")
        if call.code() != grpc.StatusCode.OK:
            context.set_trailing_metadata(call.trailing_metadata())
            context.abort(call.code(), call.details())

    def _passed(self, messages, hook):
        joiner = Joiner()
        with suppress(grpc.RpcError):
            for message in messages:
                if (edit := getattr(self, hook)) and edit(message):
                    return
                self._transcript.record(message)
                if hook == "on_request" and message.HasField("part") and (whole := joiner.add(message.part)):
                    self._transcript.record(pb.AttachRequest.FromString(whole))
                yield message

    def cut(self):
        while self._calls:
            self._calls.pop().cancel()

    @contextmanager
    def shut(self):
        """Cuts the stream, and keeps the next one waiting."""
        self._open.clear()
        self.cut()
        try:
            yield
        finally:
            self._open.set()

    def close(self):
        self._open.set()
        self._server.stop(0).wait()
