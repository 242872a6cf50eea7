"""The gate on HTTP. It decides from a request's line and headers, before the body is read or asked for."""

from collections.abc import Awaitable, Callable
from typing import cast

from aiohttp import hdrs, web

from tasuki_controller.access import rules
from tasuki_controller.access.gate import Gate, authorize
from tasuki_controller.console import routes as console
from tasuki_controller.web import rpc

Handle = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def behind(gate: Gate, router: web.UrlDispatcher, handle: Handle) -> Handle:
    async def admit(request: web.BaseRequest) -> web.StreamResponse:
        rule, action = _rule(await router.resolve(cast(web.Request, request)))
        if rule is None:
            return await handle(request)
        entry = gate.identify(request.headers.get(hdrs.AUTHORIZATION, ""))
        authorize(entry, rule, action)
        async with gate.holding(entry):
            return await handle(request)

    return admit


def _rule(match: web.UrlMappingMatchInfo) -> tuple[rules.Rule | None, str]:
    if (resource := match.route.resource) is None:
        # All that follows is a 404 or a 405.
        return rules.ANY_TOKEN, ""
    # The sign-in page is made of these.
    if console.serves(match.handler):
        return None, ""
    if match.route.method == "POST" and resource.canonical == rpc.PATH and (method := rpc.METHODS.get(match["method"])):
        return rules.RPCS.get(f"/{method.containing_service.full_name}/{method.name}", rules.NOBODY), method.name
    action = f"{match.route.method} {resource.canonical}"
    return rules.ROUTES.get(action, rules.NOBODY), action
