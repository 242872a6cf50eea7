"""How a timer's firing is told from every other, in the same way at both ends.

A timer is known by its name and its cause. The cause is the seq of the input that set it, or if a firing set it,
`next_cause` of that firing.
"""

from hashlib import sha256


def _digest(cause: int, name: str) -> bytes:
    return sha256(f"{cause}-{name}".encode()).digest()


def origin(node: int, cause: int, name: str) -> str:
    """The firing's idempotency key, after the store's id."""
    return f"{node}-t{_digest(cause, name)[:12].hex()}"


def next_cause(cause: int, name: str) -> int:
    """Has its top bit set, which no seq has."""
    return int.from_bytes(_digest(cause, name)[:8]) | 1 << 63


def is_from_firing(cause: int) -> bool:
    return cause >= 1 << 63
