"""Opens a controller's shards, in a store of its own or as a member of a cluster, and the gateway to them."""

import importlib.util
import ipaddress
import re
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from tasuki_controller.access.settings import Access
from tasuki_controller.core.tuning import Tuning
from tasuki_controller.gateway.front import Gateway
from tasuki_controller.gateway.owners import Owners
from tasuki_controller.gateway.peers import Peers
from tasuki_controller.shards import Shards, alone
from tasuki_proto.errors import TasukiError

# With any other `@`, part of a password could be taken for a host or a database, which errors quote.
_URL = re.compile(r"postgres(ql)?://([^@/?#]*@)?[^@]*")
_ADDRESS = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+):([0-9]{1,5})", re.ASCII)


def check(log: str | None, shards: int | None, advertise: str | None) -> None:
    """No message quotes `log`, which may hold a password."""
    if log is None:
        if shards is not None or advertise is not None:
            raise _misconfigured("--shards and --advertise are for a cluster. Give --log too, or leave them out.")
    elif not _URL.fullmatch(log):
        example = "postgresql://user:password@host:5432/database"
        raise _misconfigured(f"--log is not a URL such as {example}. Percent-encode any other @, /, ? or #.")
    elif not importlib.util.find_spec("asyncpg"):
        raise _misconfigured("--log needs the extra `postgres`. Run `pip install 'tasuki[postgres]'`.")
    elif advertise is not None:
        match = _ADDRESS.fullmatch(advertise)
        if not match or not 0 < int(match[2]) < 2**16 or match[1] in ("0.0.0.0", "[::]"):
            raise _misconfigured(
                f"--advertise {advertise!r:.100} is not an address that others can reach, as HOST:PORT."
            )


def advertised(host: str, port: int) -> str:
    return f"{socket.gethostname() if ipaddress.ip_address(host.strip('[]')).is_unspecified else host}:{port}"


@asynccontextmanager
async def gateway(
    data: Path, log: str | None, count: int | None, tuning: Tuning, access: Access
) -> AsyncIterator[Gateway]:
    async with AsyncExitStack() as stack:
        shards: Shards
        if log is None:
            cluster, shards = None, await stack.enter_async_context(alone(data, tuning))
        else:
            from tasuki_controller.cluster import membership

            access.check_for_peers()
            cluster = shards = await stack.enter_async_context(membership.join(data, log, count, tuning))
        peers = Peers(partial(access.peer, shards.secret))
        stack.push_async_callback(peers.keep_only, ())
        front = Gateway(Owners(shards, peers), lambda: cluster is None or cluster.is_connected)
        stack.push_async_callback(front.submits.close)
        yield front


def _misconfigured(message: str) -> TasukiError:
    return TasukiError("cluster.misconfigured", message)
