"""A loopback TCP proxy that can reset connections, and swallow or delay their traffic."""

import socket
import struct
import threading
import time
from contextlib import suppress


class Link:
    """One connection through the proxy. A muted side is still read, but nothing is passed on, not even its end."""

    def __init__(self, near, far):
        self.near, self.far = near, far
        self.muted, self.ended = set(), set()
        self.delay_seconds = 0

    def start(self):
        for pair in (self.near, self.far), (self.far, self.near):
            pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if seconds := self.delay_seconds:
                    time.sleep(seconds)
                if source not in self.muted:
                    sink.sendall(data)
        self.ended.add(source)
        if source not in self.muted or sink in self.ended:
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
    """Each fault strikes the connections that are open at the time. Later ones work, unless `partitioned` is set."""

    def __init__(self, target):
        host, _, port = target.rpartition(":")
        self._target = host, int(port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.links = []
        self.partitioned = False
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                try:
                    link = Link(near, socket.create_connection(self._target))
                    if self.partitioned:
                        link.muted |= {link.near, link.far}
                    self.links = [*(each for each in self.links if len(each.ended) < 2), link]
                    link.start()
                except OSError:
                    near.close()

    def reset(self):
        for link in self.links:
            link.reset()

    def swallow(self):
        self.lose_requests()
        self.lose_replies()

    def lose_requests(self):
        for link in self.links:
            link.muted.add(link.near)

    def lose_replies(self):
        for link in self.links:
            link.muted.add(link.far)

    def delay(self, seconds):
        for link in self.links:
            link.delay_seconds = seconds

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.reset()
