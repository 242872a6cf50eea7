"""What a route is, and what its handler works with."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec
from aiohttp import web

from tasuki_controller.gateway.front import Gateway
from tasuki_controller.gateway.session import traceparent
from tasuki_controller.metrics import Metrics
from tasuki_controller.web.errors import invalid
from tasuki_controller.web.parameters import Parameter, Schema, checked_text
from tasuki_proto.errors import TasukiError

T = TypeVar("T")
JSON = "application/json"
PLACEHOLDER = re.compile(r"\{(\w+)\}")


class Backend:
    def __init__(self, gateway: Gateway, metrics: Metrics) -> None:
        self.gateway, self.metrics = gateway, metrics
        self.session = gateway.submits
        # Takes the request of any unary RPC.
        self.answer = gateway.answer


@dataclass(frozen=True, slots=True)
class Route:
    """One entry in both the router and the OpenAPI document. The handler's docstring is its summary."""

    method: str
    path: str
    handler: Callable[[Backend, web.Request], Awaitable[web.StreamResponse]]
    # By status.
    replies: dict[int, Schema]
    parameters: tuple[Parameter[Any], ...] = ()
    # By media type.
    body: dict[str, Schema] = field(default_factory=dict)
    body_is_optional: bool = False
    media_type: str = JSON

    def add_to(self, app: web.Application, backend: Backend) -> None:
        known = [parameter.name for parameter in self.parameters if parameter.place == "query"]

        async def handle(request: web.Request) -> web.StreamResponse:
            for text in request.match_info.values():
                checked_text(text)
            for name in request.query:
                if name not in known:
                    raise invalid(f"there is no parameter {name!r:.100}. This route has {', '.join(known) or 'none'}.")
                if len(request.query.getall(name)) > 1:
                    raise invalid(f"{name} is given more than once.")
            parent = request.headers.get("traceparent", "")
            traceparent.set(parent if parent.isascii() else "")
            return await self.handler(backend, request)

        # aiohttp's own pattern leaves out names that have braces.
        app.router.add_route(self.method, PLACEHOLDER.sub(r"{\1:[^/]+}", self.path), handle)


def reply(value: object, status: int = 200, location: str = "") -> web.Response:
    """`value` is JSON already if it is bytes."""
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, content_type=JSON, headers={"Location": location} if location else {})


def path_of(*names: str) -> str:
    # Clients would resolve a name of only dots.
    return "/v1/" + "/".join(quote(name, safe="") if name.strip(".") else "%2E" * len(name) for name in names)


async def within(seconds: float | None, work: Awaitable[T], subject: str, code: str = "wait.timeout") -> T:
    if seconds is None:
        return await work
    try:
        async with asyncio.timeout(seconds):
            return await work
    except TimeoutError:
        message = (
            f"no answer from {subject} in {seconds:g} s. The work goes on, and a request with its id joins it. "
            "Check that a host serves it."
        )
        raise TasukiError(code, message) from None
