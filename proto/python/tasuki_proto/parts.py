"""Cuts a host's large message into parts, and joins them. Nothing above the stream sees a part."""

from collections.abc import Iterable, Iterator

from tasuki_proto import limits
from tasuki_proto.v1 import host_pb2 as pb


def encoded(request: pb.AttachRequest) -> Iterable[bytes]:
    """What to write, in order and with nothing between."""
    whole = request.SerializeToString()
    return (whole,) if len(whole) <= limits.PART_BYTES else _cut(whole)


def _cut(whole: bytes) -> Iterator[bytes]:
    for start in range(0, len(whole), limits.PART_BYTES):
        end = start + limits.PART_BYTES
        yield pb.AttachRequest(part=pb.Part(data=whole[start:end], last=end >= len(whole))).SerializeToString()


class Joiner:
    """For one stream. What it holds when that ends is lost with it."""

    def __init__(self) -> None:
        self._held = bytearray()

    def add(self, part: pb.Part) -> bytearray | None:
        """Gives the whole message with its last part."""
        data = part.data
        if (size := len(self._held) + len(data)) > limits.JOINED_BYTES:
            raise limits.exceeded("a message in parts, so far,", size, limits.JOINED_BYTES)
        self._held += data
        if not part.last:
            return None
        whole, self._held = self._held, bytearray()
        return whole
