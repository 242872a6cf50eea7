"""Certificates and tokens made for one test, and an embedded controller that requires them."""

import ssl
from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import trustme

from support import web
from support.embedded import Embedded
from tasuki import Client
from tasuki_controller.access import tokens
from tasuki_controller.access.settings import Access

ROLES = "host", "client", "admin"
WRONG = "tasuki_" + "0" * 64


class Authority:
    def __init__(self, directory, name):
        self._ca, self._directory = trustme.CA(), directory
        self.path = directory / f"{name}.pem"
        self._ca.cert_pem.write_to_path(self.path)

    def issue(self, name, *hosts, **options):
        """The paths of a certificate and of its key."""
        issued = self._ca.issue_cert(*hosts or [name], **options)
        cert, key = self._directory / f"{name}.crt", self._directory / f"{name}.key"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return cert, key


class Secured(Embedded):
    """Each role has a token of the same name. Its own client and hosts have that of admin."""

    def __init__(self, directory):
        super().__init__(directory / "data")
        self.files, self.http_address = directory, "127.0.0.1:0"
        self.ca = Authority(directory, "ca")
        self.access = Access(directory / "tokens", *self.ca.issue("server", "127.0.0.1", "localhost"))
        self.tokens = {role: self.new_token(role, role) for role in ROLES}
        self.credentials = {"token": self.tokens["admin"], "ca": self.ca.path}

    def without_tls(self):
        self.access = replace(self.access, tls_cert=None, tls_key=None)
        del self.credentials["ca"]

    def new_token(self, name, role):
        return tokens.create(self.access.tokens, name, tokens.Role(role))

    def connect(self, **changes):
        return Client(self.address, **self.credentials | changes)

    @asynccontextmanager
    async def web(self, token=None, ca=None, cert=None):
        context = ssl.create_default_context(cafile=ca or self.ca.path)
        if cert:
            context.load_cert_chain(*cert)
        origin = f"{'https' if self.access.tls_cert else 'http'}://{self.http_address}"
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with aiohttp.ClientSession(origin, headers=headers, connector=aiohttp.TCPConnector(ssl=context)) as http:
            yield http

    async def serve(self):
        return await self.start(web.app)


async def status_of(request):
    async with request as response:
        return response.status
