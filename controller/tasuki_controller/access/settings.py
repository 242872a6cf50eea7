"""The files that say who may connect. They are read at the start, and again whenever they change."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tasuki_controller.access.gate import Gate
from tasuki_controller.access.tls import Tls
from tasuki_proto import addresses
from tasuki_proto.errors import TasukiError, misconfigured
from tasuki_proto.targets import Target

POLL_SECONDS = 0.5

log = logging.getLogger("tasuki.controller")


@dataclass(frozen=True, slots=True)
class Access:
    tokens: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    # Towards the other controllers of a cluster: whom to trust, and what to show. By default, `tls_cert` for both.
    ca: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None

    def peer(self, secret: str, address: str) -> Target:
        cert, key = (self.client_cert, self.client_key) if self.client_cert else (self.tls_cert, self.tls_key)
        return (
            Target(address, secret, self.ca or self.tls_cert, cert, key) if self.tls_cert else Target(address, secret)
        )

    def check_for_peers(self) -> None:
        if bool(self.client_cert) != bool(self.client_key):
            raise misconfigured("give both --client-cert and --client-key.")
        if self.tls_cert:
            # gRPC would take a bad file for a controller that is down.
            self.peer("", "").tls_context()

    def check_address(self, host: str) -> None:
        needs = {
            "TLS (--tls-cert and --tls-key)": self.tls_cert,
            "tokens (--tokens, a file that `tasuki token create` makes)": self.tokens,
        }
        if not addresses.is_loopback(host) and (missing := [need for need, path in needs.items() if not path]):
            message = f"{host} is not a loopback address. Use 127.0.0.1, or give `tasuki controller` "
            raise TasukiError("listen.insecure", f"{message}{' and '.join(missing)}.")

    @contextmanager
    def loaded(self) -> Iterator[tuple[Gate | None, Tls | None]]:
        if (self.tls_cert or self.tls_key or self.client_ca) and not (self.tls_cert and self.tls_key):
            raise misconfigured("TLS needs both --tls-cert and --tls-key.")
        # Before the files are read, so that no change falls between the two.
        stamps = {path: _stamp(path) for path in (self.tokens, self.tls_cert, self.tls_key, self.client_ca) if path}
        gate = Gate(self.tokens) if self.tokens else None
        tls = Tls(self.tls_cert, self.tls_key, self.client_ca) if self.tls_cert and self.tls_key else None
        watches = [asyncio.create_task(_watch(it, [stamps[path] for path in it.files])) for it in (gate, tls) if it]
        try:
            yield gate, tls
        finally:
            for watch in watches:
                watch.cancel()


async def _watch(subject: Gate | Tls, loaded: list[object]) -> None:
    """Polls, which also sees a link that has been turned to another file, and a file on a network."""
    seen = loaded
    while True:
        await asyncio.sleep(POLL_SECONDS)
        before, seen = seen, list(map(_stamp, subject.files))
        # A file that is still being written would look as if tokens had been revoked.
        if seen == before and seen != loaded:
            loaded = seen
            try:
                subject.reload()
            except TasukiError as error:
                log.error("%s Until that is mended, what was read before stays in force.", error.message)


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
