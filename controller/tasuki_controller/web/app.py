"""The routes. An entry in `ROUTES` is both served and documented."""

from aiohttp import web

from tasuki_controller.console import routes as console
from tasuki_controller.gateway.front import Gateway
from tasuki_controller.metrics import Metrics
from tasuki_controller.web import bodies, events, openapi, relays, rpc, tasks
from tasuki_controller.web import parameters as p
from tasuki_controller.web.routing import JSON, Backend, Route, reply
from tasuki_controller.web.schemas import ANY, FLAG, INTEGER, LIST, OBJECT, OUTCOME, RUN, TASK, TEXT, record
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2


def build(gateway: Gateway, metrics: Metrics) -> web.Application:
    app, backend = web.Application(), Backend(gateway, metrics)
    for route in ROUTES:
        route.add_to(app, backend)
    console.add(app)
    return app


async def health(backend: Backend, request: web.Request) -> web.Response:
    """Say that the controller is up."""
    return reply({"status": "ok"})


async def readiness(backend: Backend, request: web.Request) -> web.Response:
    """Say that the controller has recovered, or has joined its cluster, and is answering. It needs no host for that."""
    if reason := backend.gateway.unreadiness():
        raise TasukiError("controller.unavailable", f"the controller is not ready: {reason}. Use another.")
    if backend.gateway.owners.is_alone:
        await backend.answer(admin_pb2.ListHostsRequest())
    return reply({"status": "ok"})


async def scrape(backend: Backend, request: web.Request) -> web.Response:
    """Read the metrics, in Prometheus's text format."""
    body, content_type = backend.metrics.prometheus()
    return web.Response(body=body, headers={"Content-Type": content_type})


async def description(backend: Backend, request: web.Request) -> web.Response:
    """Read this document."""
    return reply(openapi.document(ROUTES))


_VALUE = {JSON: ANY}
_VALUES = _VALUE | {bodies.LINES_TYPES[0]: TEXT}
_STARTED = {202: record(id=TEXT)}
_STATUS = {200: record(status=TEXT)}
_OF_TASK = p.KEY, p.CONVERSATION, p.BACKGROUND

ROUTES = [
    Route("POST", "/v1/relays/{relay}/send", relays.send, {202: record(accepted=INTEGER)}, (p.KEY, p.TIMEOUT), _VALUES),
    Route("POST", "/v1/relays/{relay}/call", relays.call, {200: LIST}, (p.KEY, p.OUTPUT, p.CALL_TIMEOUT), _VALUE),
    Route(
        "POST",
        "/v1/relays/{relay}/run",
        relays.run,
        {200: RUN} | _STARTED,
        (p.KEY, p.RUN_WAIT, p.TIMEOUT, p.DEADLINE),
        _VALUE,
    ),
    Route("GET", "/v1/relays/{relay}/runs/{id}", relays.get_run, {200: RUN}, (p.WAIT, p.TIMEOUT)),
    Route("POST", "/v1/relays/{relay}/runs/{id}/cancel", relays.cancel_run, {200: record(cancelled=FLAG)}),
    Route(
        "GET",
        "/v1/relays/{relay}/outputs/{name}",
        events.read,
        {200: ANY},
        (p.LAST_EVENT, p.START, p.FOLLOW, p.READER),
        media_type=events.MEDIA_TYPE,
    ),
    Route("POST", "/v1/kinds/{kind}/start", tasks.start, _STARTED, _OF_TASK, _VALUE),
    Route("POST", "/v1/kinds/{kind}/execute", tasks.execute, {200: OUTCOME}, (*_OF_TASK, p.TIMEOUT), _VALUE),
    Route("GET", "/v1/tasks/{id}", tasks.get, {200: TASK}, (p.WAIT, p.TIMEOUT)),
    Route("POST", "/v1/tasks/{id}/abort", tasks.abort, {202: OBJECT}, (p.FORCE,)),
    Route(
        "POST",
        "/v1/tasks/{id}/signals/{name}",
        tasks.signal,
        {200: record(delivered=FLAG)},
        (p.KEY,),
        _VALUE,
        body_is_optional=True,
    ),
    Route("POST", rpc.PATH, rpc.bridge, {200: OBJECT}, (p.TIMEOUT,), {JSON: OBJECT}, body_is_optional=True),
    Route("GET", "/healthz", health, _STATUS),
    Route("GET", "/readyz", readiness, _STATUS),
    Route("GET", "/metrics", scrape, {200: TEXT}, media_type="text/plain"),
    Route("GET", "/openapi.json", description, {200: OBJECT}),
]
