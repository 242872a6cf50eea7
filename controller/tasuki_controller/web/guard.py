"""Keeps web pages on other origins from reading or acting on a controller."""

from aiohttp import hdrs, web

from tasuki_proto import addresses
from tasuki_proto.errors import TasukiError

# On every response. None of them is a CORS header, so a browser shares nothing with another origin.
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def check(request: web.BaseRequest, *, has_tokens: bool) -> None:
    headers = request.headers
    host = headers.get(hdrs.HOST, "").lower()
    # A page whose own name has been made to resolve to loopback is same-origin, and only this gives it away.
    # Tokens make it harmless, since a browser never sends one by itself, and then any name may be used.
    if not (has_tokens or addresses.is_loopback(host)):
        message = f"the Host header is {host!r:.100}. Reach the controller as localhost, or by a loopback address."
        raise TasukiError("request.forbidden", message)
    origin = headers.get(hdrs.ORIGIN)
    # A proxy in front may have ended the TLS.
    own = f"{request.scheme}://{host}", f"{'https' if has_tokens else request.scheme}://{host}"
    # A plain GET has no Origin. Another port of this machine is `same-site`.
    site = headers.get("Sec-Fetch-Site", "none")
    if site not in ("none", "same-origin") or (origin is not None and origin.lower() not in own):
        message = "a page on another origin may not use this controller. To open it, enter its address in the browser."
        raise TasukiError("request.forbidden", message)


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
