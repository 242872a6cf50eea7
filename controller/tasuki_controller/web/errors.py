"""Errors as responses: `{"code", "message"}`, with a status that fits the code."""

import msgspec
from aiohttp import hdrs, web

from tasuki_controller.web.guard import HEADERS
from tasuki_proto.errors import TasukiError

_CODES = {
    400: ["request.invalid", "output.bad_offset", "schedule.invalid"],
    401: ["access.unauthenticated"],
    403: ["access.denied", "request.forbidden"],
    404: ["task.unknown_kind"],
    405: ["request.bad_method"],
    409: [
        "cell.not_held",
        "clock.no_event_time",
        "conversation.busy",
        "input.id_conflict",
        "relay.busy",
        "relay.exists",
        "relay.not_steps",
        "relay.paused",
        "run.not_stuck",
    ],
    410: ["output.trimmed", "cell.history_trimmed"],
    413: ["limit.exceeded"],
    429: ["relay.backlog_full"],
    500: ["controller.failed"],
    503: ["controller.unavailable", "host.unavailable"],
    504: ["call.timeout", "wait.timeout"],
}
_STATUS = {code: status for status, codes in _CODES.items() for code in codes}
# The request was understood, and the work failed. Sending it again as it is will not help.
_OTHERWISE = 422


def invalid(message: str) -> TasukiError:
    return TasukiError("request.invalid", message)


def encode(error: TasukiError) -> bytes:
    # A message may quote bytes of the request that were not text.
    return msgspec.json.encode({"code": error.code, "message": error.message.encode(errors="replace").decode()})


def response(error: TasukiError, status: int | None = None) -> web.Response:
    status = status or _STATUS.get(error.code, 404 if error.code.endswith(".not_found") else _OTHERWISE)
    reply = web.Response(status=status, body=encode(error), content_type="application/json", headers=HEADERS)
    if status == 401:
        reply.headers[hdrs.WWW_AUTHENTICATE] = "Bearer"
    if error.code.startswith("access."):
        # The body has not been read, and may never be sent.
        reply.force_close()
    return reply


def from_aiohttp(request: web.BaseRequest, refusal: web.HTTPError) -> web.Response:
    path = f"{request.rel_url.raw_path!r:.200}"
    if isinstance(refusal, web.HTTPMethodNotAllowed):
        allowed = refusal.headers[hdrs.ALLOW]
        reply = response(TasukiError("request.bad_method", f"{path} takes {allowed}, not {request.method}."))
        reply.headers[hdrs.ALLOW] = allowed
        return reply
    if isinstance(refusal, web.HTTPNotFound):
        message = f"there is nothing at {path}. /openapi.json lists the routes; write a / within a name as %2F."
        return response(TasukiError("route.not_found", message))
    code = "limit.exceeded" if isinstance(refusal, web.HTTPRequestEntityTooLarge) else "request.invalid"
    return response(TasukiError(code, refusal.text or refusal.reason), refusal.status)
