"""Serves an aiohttp application behind the guard and the gate, with every failure turned into one kind of response."""

import asyncio
import logging
import re
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Any

from aiohttp import web

from tasuki_controller.access.gate import Gate
from tasuki_controller.access.tls import Tls
from tasuki_controller.web import admission, errors, guard
from tasuki_proto.errors import TasukiError

_BACKLOG = 1024
# For responses that are being written when the controller stops.
_GRACE_SECONDS = 0.25
_CUT_SECONDS = 2.0

log = logging.getLogger("tasuki.controller")


@asynccontextmanager
async def listen(
    app: web.Application, stopped: asyncio.Future[Any], listening: socket.socket, gate: Gate | None, tls: Tls | None
) -> AsyncIterator[None]:
    loop = asyncio.get_running_loop()
    app.on_response_prepare.append(guard.add_headers)
    # Cancelling is what releases all that a caller who has gone was waiting for.
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=_GRACE_SECONDS)
    await runner.setup()
    try:
        server = runner.server
        assert server is not None
        handle = admission.behind(gate, app.router, server.request_handler) if gate else server.request_handler
        server.request_handler = _Front(handle, stopped, has_tokens=gate is not None).handle
        # Typed as a logger, though None is the documented way to have no access log.
        options: dict[str, Any] = {"loop": loop, "access_log": None}
        accepting = await loop.create_server(
            lambda: _Connection(server, **options),
            sock=listening,
            backlog=_BACKLOG,
            ssl=tls.for_http() if tls else None,
        )
        with closing(accepting):
            yield
    finally:
        await runner.cleanup()


class _Front:
    """Not a middleware, because aiohttp answers `Expect` before it runs those."""

    def __init__(self, app: admission.Handle, stopped: asyncio.Future[Any], *, has_tokens: bool) -> None:
        self._app, self._has_tokens = app, has_tokens
        self._stopped = stopped
        self._handling: set[asyncio.Task[Any]] = set()
        stopped.add_done_callback(self._interrupt)

    def _interrupt(self, _: object) -> None:
        for task in self._handling:
            task.cancel()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        task = asyncio.current_task()
        assert task is not None
        self._handling.add(task)
        try:
            guard.check(request, has_tokens=self._has_tokens)
            if not self._stopped.done():
                return await self._app(request)
        except TasukiError as error:
            if request.writer.output_size:
                raise ConnectionError("part of a response has been sent") from error
            return errors.response(error)
        except web.HTTPError as refusal:
            return errors.from_aiohttp(request, refusal)
        except web.RequestPayloadError:
            response = errors.response(errors.invalid("the body does not match its Content-Encoding, or is cut short."))
            response.force_close()
            return response
        except asyncio.CancelledError:
            if not self._stopped.done() or request.writer.output_size:
                raise
            task.uncancel()
        finally:
            self._handling.discard(task)
        message = "the controller is stopping. An input may have been accepted; send it again with its Idempotency-Key."
        return errors.response(TasukiError("controller.unavailable", message))


class _Connection(web.RequestHandler):
    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        """aiohttp reads past what is left of a body, and would hold the loop for seconds if that inflates."""
        if is_cut := not request.content.is_eof() and "Content-Encoding" in request.headers:
            resp.force_close()
        finished = await super().finish_response(request, resp, start_time)
        if is_cut:
            # Closing resets the connection, so the sender needs a moment to read the response first.
            await asyncio.sleep(_CUT_SECONDS)
            request.content.set_exception(web.RequestPayloadError())
        return finished

    def log_exception(self, *arguments: Any, **options: Any) -> None:
        # aiohttp meets a broken body again as it reads past it, after the response.
        if not isinstance(options.get("exc_info"), web.RequestPayloadError):
            super().log_exception(*arguments, **options)

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """aiohttp calls this for a request that it cannot parse, and for a handler that raised."""
        if status < 500:
            # What follows is a quotation, which may be of a token.
            reason = re.split(r"[:'\"\n]", str(message))[0]
            error = errors.invalid(f"the request is not valid HTTP: {reason:.200}")
        else:
            error = TasukiError("controller.failed", "the request met a bug. The controller's log has the traceback.")
            if not isinstance(exc, ConnectionError):
                log.error("an HTTP request failed", exc_info=exc)
        if request.writer.output_size:
            raise ConnectionError("part of a response has been sent")
        response = errors.response(error)
        response.force_close()
        return response
