"""The Python host: runs users' code under leases, and holds nothing that cannot be rebuilt.

`attachment`, `batch` and `tape` have no I/O, so the simulator runs them. `threads` and `coroutines` call the
handlers, and `host` keeps the stream.
"""

from tasuki_host.host import Host, HostOptions

__all__ = ["Host", "HostOptions"]
