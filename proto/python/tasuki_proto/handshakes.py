"""Finds out whether TLS is why a connection fails, since gRPC reports that as it does a controller that is down.

It makes a handshake of its own with the same address, and sends nothing over it.
"""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import closing

import grpc

from tasuki_proto.errors import TasukiError
from tasuki_proto.targets import Target

_FIRST_SECONDS = 0.25
# Longer than gRPC waits between attempts, so it has failed once more by the time that a finding is confirmed.
_AGAIN_SECONDS = 1.25
_HANDSHAKE_SECONDS = 3


async def watch(channel: grpc.aio.Channel, target: Target, report: Callable[[str], None]) -> None:
    """Never returns. Reports each finding once it is sure, and raises what `report` does."""
    suspected = reported = None
    await asyncio.sleep(_FIRST_SECONDS)
    while True:
        found = await mismatch(target) if channel.get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE else None
        if found and found == suspected and found != reported:
            report(found)
        suspected, reported = found, found if found == suspected else None
        await asyncio.sleep(_AGAIN_SECONDS)


async def mismatch(target: Target) -> str | None:
    """What is wrong and what to do, or `None` if TLS is not to blame."""
    address = target.address
    try:
        is_greeted = await _shake_hands(target)
    except ssl.SSLCertVerificationError as error:
        if target.uses_tls:
            return (
                f"the certificate of {address} is not trusted: {error.verify_message.rstrip('.')}. Give the CA that "
                "signed it with --ca or TASUKI_CA, and use a name or address that it lists."
            )
    except ssl.SSLError as error:
        if target.uses_tls and error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return (
                f"{address} does not speak TLS. Start the controller with --tls-cert and --tls-key, or reach it by a "
                "loopback address, with no CA or client certificate."
            )
        return None
    except (OSError, ValueError, OverflowError, TasukiError):
        return None
    if not target.uses_tls:
        return f"{address} speaks TLS. Give the CA that signed its certificate, with --ca or TASUKI_CA."
    if is_greeted:
        return None
    return (
        f"{address} hangs up after the TLS handshake, as a controller does that wants a client certificate. Give one "
        "that its --client-ca signed, with --client-cert and --client-key or TASUKI_CLIENT_CERT and TASUKI_CLIENT_KEY."
    )


async def _shake_hands(target: Target) -> bool:
    """Whether the server then speaks, as one of HTTP/2 does. Under TLS 1.3, only that shows that it accepts us."""
    context = target.tls_context()
    context.set_alpn_protocols(["h2"])
    if target.uses_tls and not target.ca:
        context.load_default_certs()
    host, _, port = target.address.rpartition(":")
    # Not under `asyncio.timeout`: if that fires just as the connection is made, uvloop logs a traceback.
    reader, writer = await asyncio.open_connection(
        host.strip("[]"), int(port), ssl=context, ssl_handshake_timeout=_HANDSHAKE_SECONDS
    )
    with closing(writer):
        async with asyncio.timeout(_HANDSHAKE_SECONDS):
            try:
                return bool(await reader.read(1))
            except OSError:
                return False
