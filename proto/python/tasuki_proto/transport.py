"""How both ends set up gRPC: options, the single writer that a stream allows, errors and reconnection delays."""

import asyncio
import logging
import os
import random
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any

import grpc

from tasuki_proto import limits, pem
from tasuki_proto.errors import TasukiError
from tasuki_proto.targets import Target

DEFAULT_LEASE_SECONDS = 6.0
CODE_TRAILER = "tasuki-code"
# The controller sends this header as soon as it has let a stream in.
ADMITTED_HEADER = "tasuki-admitted"

# What a broken connection looks like.
BROKEN = {grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL, grpc.StatusCode.UNKNOWN}

Options = list[tuple[str, int]]

_used_grpc = _forked = False


def stream_options(silence_seconds: float, receive_bytes: int = limits.REQUEST_BYTES) -> Options:
    """Options that end a connection whose peer has been frozen or cut off for `silence_seconds`."""
    third_ms = int(silence_seconds * 1000 / 3)
    return [
        ("grpc.max_send_message_length", limits.RESPONSE_BYTES),
        ("grpc.max_receive_message_length", receive_bytes),
        ("grpc.keepalive_time_ms", third_ms),
        ("grpc.keepalive_timeout_ms", 2 * third_ms),
        # The keepalive timeout alone does not notice a frozen peer.
        ("grpc.http2.ping_timeout_ms", 2 * third_ms),
        ("grpc.http2.max_pings_without_data", 0),
        ("grpc.keepalive_permit_without_calls", 1),
    ]


def prepare_process() -> None:
    """Call before making a channel or a server."""
    global _used_grpc
    refuse_after_fork()
    _used_grpc = True
    # gRPC's fork handlers restart its poller in the child, which then aborts, even if it never makes a request.
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    logging.getLogger("asyncio").addFilter(_is_not_poller_noise)


def open_channel(target: Target | str) -> grpc.aio.Channel:
    """A bare address is reached with no credentials."""
    target = Target(target) if isinstance(target, str) else target
    prepare_process()
    options = [
        *stream_options(DEFAULT_LEASE_SECONDS, limits.RESPONSE_BYTES),
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
        # Despite its name, this is how long one attempt to connect may take.
        ("grpc.min_reconnect_backoff_ms", 3000),
        ("grpc.use_local_subchannel_pool", 1),
        ("grpc.enable_http_proxy", 0),
        ("grpc.enable_retries", 0),
    ]
    if target.uses_tls:
        tls = grpc.ssl_channel_credentials(*map(pem.read, (target.ca, target.client_key, target.client_cert)))
        channel = grpc.aio.secure_channel(target.address, tls, options)
    else:
        channel = grpc.aio.insecure_channel(target.address, options)
    if target.token:
        # gRPC's call credentials need TLS and a thread for each call, and its interceptors relay each message.
        for shape in "unary_unary", "unary_stream", "stream_unary", "stream_stream":
            setattr(channel, shape, _with_token(getattr(channel, shape), target))
    return channel


def _with_token(make_method: Callable[..., Any], target: Target) -> Callable[..., Any]:
    def make(*arguments: Any, **options: Any) -> Callable[..., Any]:
        method = make_method(*arguments, **options)
        return lambda *request, metadata=(), **more: method(
            *request, metadata=(*metadata, ("authorization", f"Bearer {target.token}")), **more
        )

    return make


async def admitted(stream: grpc.aio.StreamStreamCall[Any, Any]) -> None:
    """Call before the first write. If that met a refusal, gRPC could put an error of its own in the refusal's place."""
    if not (await stream.initial_metadata()).get(ADMITTED_HEADER):
        await stream.read()


async def converse(talk: Coroutine[Any, Any, None]) -> None:
    """Run all that is said on one stream. It simply ends if the stream did before a write, or its channel is closed."""
    # In a task of its own, since closing a channel cancels whatever waits on it.
    with suppress(asyncio.InvalidStateError, grpc.aio.UsageError):
        await first_to_end(asyncio.create_task(talk))


def refuse_after_fork() -> None:
    """gRPC's threads do not survive `fork`, so a child of a process that has used it would hang."""
    if _forked:
        raise TasukiError(
            "client.forked",
            "this process was forked from one that had already connected, and gRPC does not survive a fork. "
            "Make the first request after forking, or start workers with the 'spawn' method.",
        )


def _note_fork() -> None:
    global _forked
    _forked = _used_grpc


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)


def _is_not_poller_noise(record: logging.LogRecord) -> bool:
    # Event loops in one process share gRPC's poller. A loop logs an error when it loses the race to read a wake-up,
    # and when it picks up an event for another loop that has closed.
    error = record.exc_info[1] if isinstance(record.exc_info, tuple) else None
    harmless = isinstance(error, BlockingIOError) or (isinstance(error, RuntimeError) and "is closed" in str(error))
    return not (harmless and "_handle_events" in record.getMessage())


def rpc_error(error: grpc.aio.AioRpcError) -> TasukiError | None:
    """The controller's own error, if that is what ended the RPC."""
    code = (error.trailing_metadata() or grpc.aio.Metadata()).get(CODE_TRAILER)
    return TasukiError(str(code), error.details() or "") if code else None


def reconnect_delays() -> Iterator[float]:
    """Seconds to wait between attempts, with jitter so that peers do not return in step."""
    ceiling = 0.05
    while True:
        yield random.uniform(ceiling / 2, ceiling)
        ceiling = min(2 * ceiling, 1.0)


async def first_to_end(*tasks: asyncio.Task[Any]) -> None:
    """Run until one task ends, cancel the others, and raise what it raised."""
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done and not task.cancelled():
            task.result()
