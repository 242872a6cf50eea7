"""Serves the console's page at `/`, and its other files under `/console/`."""

from functools import partial
from pathlib import Path

from aiohttp import web

STATIC = Path(__file__).with_name("static")

# The system's own table may call a script `text/plain`, which a browser would refuse to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to parse any string as HTML.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
]
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    # The browser asks each time, so that it never mixes the modules of two versions.
    "Cache-Control": "no-cache",
}


def add(app: web.Application) -> None:
    """Each file has a route of its own, so no part of a request is ever used as a path."""
    for file in STATIC.rglob("*"):
        if file.suffix in _TYPES:
            name = file.relative_to(STATIC).as_posix()
            app.router.add_get("/" if name == "index.html" else f"/console/{name}", partial(_serve, file))


def serves(handler: object) -> bool:
    return isinstance(handler, partial) and handler.func is _serve


async def _serve(file: Path, _: web.Request) -> web.FileResponse:
    return web.FileResponse(file, headers=_HEADERS | {"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"})
