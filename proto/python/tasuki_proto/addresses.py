"""Which addresses stay on this machine."""

import ipaddress
import re
from functools import lru_cache

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:]+)\]|([0-9a-z.]+))(?::[0-9]{1,5})?")


@lru_cache(64)
def is_loopback(authority: str) -> bool:
    """Judges a host with any port, or none, by its spelling alone: what a name resolves to can change."""
    if not (match := _AUTHORITY.fullmatch(authority.lower())):
        return False
    try:
        return match[2] == "localhost" or ipaddress.ip_address(match[1] or match[2]).is_loopback
    except ValueError:
        return False
