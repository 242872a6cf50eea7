"""How often, and how soon, something that has failed is tried again."""

from typing import NamedTuple
from zlib import crc32


class Backoff(NamedTuple):
    attempts: int
    initial_seconds: float
    max_seconds: float

    def next_ms(self, failures: int, key: bytes, now_ms: int) -> int:
        """When to try again. The jitter comes from the key and the time, as the core has no randomness."""
        seconds: float = min(self.initial_seconds * 2 ** min(failures - 1, 64), self.max_seconds)
        jitter = 1 - crc32(key, now_ms & 0xFFFFFFFF) % 1000 / 4000
        return now_ms + round(seconds * jitter * 1000)
