"""Loads certificates and keys, for either end, and says which file is wrong."""

import base64
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tasuki_proto.errors import misconfigured

# The DER identifiers of RSA, P-256 and P-384. With any other key, gRPC starts, and then fails every handshake.
_KEY_TYPES = [bytes.fromhex(oid) for oid in ("06092a864886f70d010101", "06082a8648ce3d030107", "06052b81040022")]


def context(protocol: int, ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    """With `ca`, the other end must show a certificate that it signed."""
    made = ssl.SSLContext(protocol)
    if ca:
        made.verify_mode = ssl.CERT_REQUIRED
        with _loading("the CA", ca):
            made.load_verify_locations(ca)
    if cert and key:
        with _loading("the certificate", cert):
            ssl.SSLContext(protocol).load_verify_locations(cert)
        with _loading("the key", key, f" It must be that of {cert}, with no passphrase."):
            # Without a password, OpenSSL would ask the terminal for one.
            made.load_cert_chain(cert, key, password="")
        leaf = base64.b64decode((read(cert) or b"").partition(b"CERTIFICATE-----")[2].partition(b"-----")[0])
        if not any(oid in leaf for oid in _KEY_TYPES):
            raise misconfigured(f"gRPC cannot use the type of key in {cert}. Use RSA, or ECDSA with P-256 or P-384.")
    return made


def read(path: Path | None) -> bytes | None:
    if path is None:
        return None
    with _loading("the file", path):
        return path.read_bytes()


@contextmanager
def _loading(thing: str, path: Path, advice: str = "") -> Iterator[None]:
    if "-----BEGIN" in str(path):
        raise misconfigured(f"{thing} is given as PEM text. Give the path of a file that holds it.")
    try:
        yield
    except OSError as error:
        cause = "it is not the PEM file that is needed" if isinstance(error, ssl.SSLError) else error.strerror
        raise misconfigured(f"cannot use {thing} {path}: {cause}.{advice}") from None
