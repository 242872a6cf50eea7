"""Keeps web pages on other origins from reading or acting on a loopback controller."""

import ipaddress
import re
from functools import lru_cache

from aiohttp import hdrs, web

from tasuki_proto.errors import TasukiError

# On every response. None of them is a CORS header, so a browser shares nothing with another origin.
HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:]+)\]|([0-9a-z.]+))(?::[0-9]{1,5})?")


def check(request: web.BaseRequest) -> None:
    headers = request.headers
    host = headers.get(hdrs.HOST, "").lower()
    # A page whose own name has been made to resolve to loopback is same-origin, and only this gives it away.
    if not _is_loopback(host):
        message = f"the Host header is {host!r:.100}. Reach the controller as localhost, or by a loopback address."
        raise TasukiError("request.forbidden", message)
    origin = headers.get(hdrs.ORIGIN)
    # A plain GET has no Origin. Another port of this machine is `same-site`.
    site = headers.get("Sec-Fetch-Site", "none")
    if site not in ("none", "same-origin") or (origin is not None and origin.lower() != f"http://{host}"):
        message = "a page on another origin may not use this controller. To open it, enter its address in the browser."
        raise TasukiError("request.forbidden", message)


@lru_cache(64)
def _is_loopback(authority: str) -> bool:
    """With any port, so that a tunnel works."""
    if not (match := _AUTHORITY.fullmatch(authority)):
        return False
    try:
        return match[2] == "localhost" or ipaddress.ip_address(match[1] or match[2]).is_loopback
    except ValueError:
        return False


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
