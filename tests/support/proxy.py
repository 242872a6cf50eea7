"""A loopback TCP proxy that can reset connections, swallow their traffic, and lose replies."""

import socket
import struct
import threading
from contextlib import suppress


class Link:
    """One connection through the proxy. A muted side is still read, but nothing is passed on, not even its end."""

    def __init__(self, near, far):
        self.near, self.far = near, far
        self.muted = set()

    def start(self):
        for pair in (self.near, self.far), (self.far, self.near):
            pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self.muted:
                    sink.sendall(data)
        if source not in self.muted:
            self.reset()

    def reset(self):
        self.muted |= {self.near, self.far}
        for end in self.near, self.far:
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                # This wakes the pump, whose read would otherwise keep the socket open.
                end.shutdown(socket.SHUT_RD)
            end.close()


class Proxy:
    """Each fault strikes the connections that are open at the time. Later ones work."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.links = []
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    link = Link(near, socket.create_connection(self._target))
                    self.links.append(link)
                    link.start()
                except OSError:
                    near.close()

    def reset(self):
        for link in list(self.links):
            link.reset()

    def swallow(self):
        for link in list(self.links):
            link.muted |= {link.near, link.far}

    def lose_replies(self):
        for link in list(self.links):
            link.muted.add(link.far)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()
