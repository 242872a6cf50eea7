"""Addresses that stay a test's own while its server is down."""

import socket
from contextlib import contextmanager


@contextmanager
def held_address(host="127.0.0.1"):
    """Its port is held but not listened on, so a server can take it and no other test is given it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        yield f"{host}:{holder.getsockname()[1]}"
