"""Every unary RPC, in the protobuf JSON mapping."""

import msgspec
from aiohttp import web
from google.protobuf import json_format, message_factory

from tasuki_controller.gateway.methods import SERVICES
from tasuki_controller.web import bodies
from tasuki_controller.web.errors import invalid
from tasuki_controller.web.parameters import TIMEOUT
from tasuki_controller.web.routing import Backend, reply, within
from tasuki_proto.errors import TasukiError

PATH = "/v1/rpc/{method}"
METHODS = {method.name: method for service in SERVICES for method in service.methods if not method.server_streaming}


async def bridge(backend: Backend, request: web.Request) -> web.Response:
    """Call a unary RPC of AdminService, ClientService or ClusterService, in the protobuf JSON mapping."""
    name = request.match_info["method"]
    if name not in METHODS:
        raise TasukiError("route.not_found", f"there is no unary RPC {name!r:.100}. /openapi.json lists them.")
    message = message_factory.GetMessageClass(METHODS[name].input_type)()
    body = await bodies.value(request, b"{}")
    try:
        json_format.ParseDict(msgspec.json.decode(body, type=dict), message)
    except (json_format.ParseError, ValueError) as error:
        raise invalid(f"the body is not a {message.DESCRIPTOR.name}: {error!s:.500}") from None
    answer = await within(TIMEOUT.of(request), backend.answer(message), name)
    return reply(
        json_format.MessageToDict(answer, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
    )
