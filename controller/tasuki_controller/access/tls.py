"""The controller's certificate, for gRPC and HTTP alike. A renewed one serves the connections made after it."""

import logging
import ssl
from pathlib import Path

import grpc

from tasuki_proto import pem

log = logging.getLogger("tasuki.controller")


class Tls:
    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self._cert, self._key, self._client_ca = cert, key, client_ca
        self.files = [cert, key, client_ca] if client_ca else [cert, key]
        self._load()

    def reload(self) -> None:
        self._load()
        log.info("the certificate is renewed from %s", self._cert)

    def _load(self) -> None:
        context = pem.context(ssl.PROTOCOL_TLS_SERVER, self._client_ca, self._cert, self._key)
        pair = pem.read(self._key) or b"", pem.read(self._cert) or b""
        self._configuration = grpc.ssl_server_certificate_configuration([pair], pem.read(self._client_ca))
        self._context = context

    def for_grpc(self) -> grpc.ServerCredentials:
        served = self._configuration

        # gRPC calls this on a thread of its own, before each handshake.
        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self._configuration
            return None if served is before else served

        return grpc.dynamic_ssl_server_credentials(served, renewed, self._client_ca is not None)  # type: ignore[arg-type]

    def for_http(self) -> ssl.SSLContext:
        # OpenSSL calls this in each handshake, whether or not the client has named a server.
        self._context.sni_callback = lambda connection, *_: setattr(connection, "context", self._context)
        return self._context
