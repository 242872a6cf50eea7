"""Where a client or a host connects, and with what. Arguments and `TASUKI_*` variables meet here and nowhere else."""

import os
import re
import ssl
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypedDict, Unpack

from tasuki_proto import pem
from tasuki_proto.addresses import is_loopback
from tasuki_proto.errors import TasukiError, misconfigured

DEFAULT_ADDRESS = "127.0.0.1:7411"

# What RFC 6750 allows in a bearer token.
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{1,1024}")
_FILES = "ca", "client_cert", "client_key"


class Credentials(TypedDict, total=False):
    """One that is absent or `None` comes from its variable, such as `TASUKI_CLIENT_CERT`. An empty one is not used."""

    token: str | None
    token_file: str | Path | None
    # PEM files.
    ca: str | Path | None
    client_cert: str | Path | None
    client_key: str | Path | None


# For a controller that this process has started itself, which the variables are not about.
NO_CREDENTIALS = Credentials(token="", token_file="", ca="", client_cert="", client_key="")


@dataclass(frozen=True, slots=True)
class Target:
    # One, or several with commas between.
    address: str
    token: str = field(default="", repr=False)
    ca: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    needs_tls: bool = False

    @property
    def addresses(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(str.strip, self.address.split(",")))))

    def at(self, address: str) -> "Target":
        """For one controller. A map that names a loopback address cannot switch TLS off."""
        return replace(self, address=address, needs_tls=self.uses_tls)

    @property
    def uses_tls(self) -> bool:
        """Always, beyond loopback, so that no token ever crosses a network in clear text."""
        return bool(self.needs_tls or self.ca or self.client_cert) or not all(map(is_loopback, self.addresses))

    def tls_context(self) -> ssl.SSLContext:
        return pem.context(ssl.PROTOCOL_TLS_CLIENT, self.ca, self.client_cert, self.client_key)


def resolve(address: str | None = None, **given: Unpack[Credentials]) -> Target:
    if unknown := given.keys() - NO_CREDENTIALS.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    settings = {name: os.environ.get(f"TASUKI_{name.upper()}", "") for name in NO_CREDENTIALS}
    arguments = {name: str(value) for name, value in given.items() if value is not None}
    if arguments.keys() & {"token", "token_file"}:
        settings |= {"token": "", "token_file": ""}
    settings |= arguments
    ca, cert, key = (Path(settings[name]).absolute() if settings[name] else None for name in _FILES)
    if bool(cert) != bool(key):
        raise misconfigured("give both a client certificate and its key: TASUKI_CLIENT_CERT and TASUKI_CLIENT_KEY.")
    address = address or os.environ.get("TASUKI_CONTROLLER") or DEFAULT_ADDRESS
    target = Target(address, _token(settings["token"], settings["token_file"]), ca, cert, key)
    if not target.addresses:
        raise TasukiError("request.invalid", f"{address!r} has no address in it. Give one such as {DEFAULT_ADDRESS}.")
    if any(each.startswith(("http://", "https://")) for each in target.addresses):
        # It is not quoted, since a URL may hold a password.
        raise TasukiError("request.invalid", f"give the address as host:port, like {DEFAULT_ADDRESS}, not as a URL.")
    if ca or cert:
        # gRPC would take a bad file for a controller that is down.
        target.tls_context()
    return target


def _token(token: str, file: str) -> str:
    if token and file:
        raise misconfigured("there is both a token and a token file. Unset TASUKI_TOKEN or TASUKI_TOKEN_FILE.")
    if file:
        try:
            token = Path(file).read_text("utf-8-sig", errors="replace")
        except OSError as error:
            # Its name is left out, in case it is the token itself.
            raise misconfigured(f"cannot read the token file: {error.strerror}. Check TASUKI_TOKEN_FILE.") from None
    if (token or file) and not _TOKEN.fullmatch(token.strip()):
        raise misconfigured("the token is not one word of ASCII. Give just what `tasuki token create` printed.")
    return token.strip()
