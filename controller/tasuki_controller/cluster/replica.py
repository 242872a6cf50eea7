"""A controller's copy of one shard, which follows the shared log, and which its owner commits through.

The local store holds a prefix of the log and nothing else, so an owner that is fenced is a standby at once. It may be
lost at any time. There is no asyncio here, so that the simulator can run it.
"""

from collections.abc import AsyncIterator, Callable
from typing import Protocol

import msgspec

from tasuki_controller.cluster.log import Place, SharedLog
from tasuki_controller.cluster.overlay import Overlay
from tasuki_controller.commit import LogError
from tasuki_controller.core import identity, keys
from tasuki_controller.core.store import Batch, Storage
from tasuki_proto.limits import MIB

# The place of the last entry that a store holds. It is after all of the core's tables.
PLACE = b"\xfe"
# A larger batch takes several entries, since PostgreSQL holds a statement in memory and caps it at 1 GiB.
ENTRY_BYTES = 32 * MIB

# An entry is the format's version, one of these, and a piece of the batch as MessagePack.
_LAST, _MORE = 0, 1

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(tuple[list[bytes], dict[bytes, bytes | None]]).decode


class LocalStore(Storage, Protocol):
    def write(self, batch: Batch) -> None:
        """Apply the batch atomically. After a crash, some prefix of the batches remains."""

    def export(self) -> AsyncIterator[bytes]:
        """A snapshot of one moment, which is not before the call."""

    async def replace(self, chunks: AsyncIterator[bytes]) -> None:
        """Become that snapshot, or empty if there are no chunks. If reading them raises, stay as before."""


def stamp(batch: Batch, place: Place) -> Batch:
    return Batch(batch.wipes, {**batch.writes, PLACE: _encode(place)})


class Replica:
    def __init__(self, log: SharedLog, local: LocalStore, notice: Callable[[str], None]) -> None:
        self.log, self.local, self._notice = log, local, notice
        self._restart()

    def _restart(self) -> None:
        [stored] = self.local.get_many([PLACE])
        # The last entry that is applied, and the last that has been read.
        self.applied = self.tail = msgspec.msgpack.decode(stored, type=Place) if stored else Place()
        self._pieces: list[bytes] = []

    async def catch_up(self) -> None:
        """Returns once it has reached what was the tail a moment ago."""
        is_rebuilt = False
        while True:
            page = await self.log.read(self.tail.position)
            if (page.entries[0].previous if page.entries else page.tail) != self.tail:
                if is_rebuilt:
                    raise LogError("the log does not go on from its snapshot")
                await self._rebuild(page.tail)
                is_rebuilt = True
                continue
            for previous, place, data in page.entries:
                identity.check_format(data[0])
                # An owner died in the middle of a batch.
                if previous.epoch != place.epoch:
                    self._pieces.clear()
                self._pieces.append(data[2:])
                if data[1] == _LAST:
                    self.apply(self._take_batch(), place)
                self.tail = place
            if self.tail == page.tail:
                return

    def _take_batch(self) -> Batch:
        data, self._pieces = b"".join(self._pieces), []
        return Batch(*_decode(data))

    async def _rebuild(self, tail: Place) -> None:
        if self.tail.position:
            lack = f"its store is at entry {self.tail.position:,}, which the log, at {tail.position:,}, lacks"
            advice = ". If PostgreSQL was restored from a backup, run `tasuki cluster renew` at once"
            self._notice(lack + advice * (self.tail.position > tail.position))
        await self.local.replace(self.log.load_snapshot())
        self._restart()

    def apply(self, batch: Batch, place: Place) -> None:
        self.local.write(stamp(batch, place))
        self.applied = self.tail = place
        self._pieces.clear()

    async def claim(self, epoch: int) -> "Tenure":
        """Claim first and recover second, or the last owner could commit in between."""
        tail = await self.log.claim(epoch)
        await self.catch_up()
        if self.tail != tail:
            raise LogError("the log has moved since it was claimed")
        return Tenure(self, epoch + 1)


class Tenure:
    """The `CommitLog` of a shard for as long as one claim lasts. After any `LogError`, throw it and its core away."""

    is_shared, is_quick = True, False

    def __init__(self, replica: Replica, epoch: int) -> None:
        self._replica, self.epoch = replica, epoch
        self._overlay = overlay = Overlay(replica.local)
        self.get_many, self.scan, self.write = overlay.get_many, overlay.scan, overlay.write

    async def sync(self) -> None:
        replica, batch = self._replica, self._overlay.take()
        tail = replica.tail.position
        if not batch:
            await replica.log.append(self.epoch, tail, b"")
            return
        data = _encode((batch.wipes, batch.writes))
        for start in range(0, len(data), ENTRY_BYTES):
            end = start + ENTRY_BYTES
            header = bytes([keys.FORMAT_VERSION, _MORE if end < len(data) else _LAST])
            await replica.log.append(self.epoch, tail, header + data[start:end])
            tail += 1
        # Applying a large batch copies it twice more.
        del data
        replica.apply(batch, Place(tail, self.epoch))
        self._overlay.forget()

    async def snapshot(self) -> None:
        replica = self._replica
        await replica.log.save_snapshot(self.epoch, replica.applied.position, replica.local.export())

    async def trim(self) -> None:
        await self._replica.log.trim()
