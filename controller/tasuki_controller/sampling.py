"""Makes sampling by ratio cheap. Import this only when tracing is on.

The SDK takes about as long to decline a span as the controller takes to handle a call. A ratio sampler judges by the
trace id alone, so the ids are drawn here first, and the SDK is asked only about those that it will accept.
"""

import threading
from collections.abc import Iterator
from random import Random

from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased


class RatioIds(RandomIdGenerator):
    """For a provider whose sampler takes roots at this rate."""

    def __init__(self, rate: float) -> None:
        self._bound = TraceIdRatioBased(rate).bound
        self._bits = Random().getrandbits
        self._drawn = threading.local()

    def choose(self, candidates: list[int]) -> Iterator[int]:
        """Those to be sampled. Start the root span of each before taking the next."""
        bits, bound = self._bits, self._bound
        for candidate in candidates:
            if 0 < (low := bits(64)) < bound:
                self._drawn.id = bits(64) << 64 | low
                yield candidate

    def generate_trace_id(self) -> int:
        drawn: int = vars(self._drawn).pop("id", 0)
        return drawn or super().generate_trace_id()
