"""A replica's store in RocksDB. Nothing waits for it to be synced, since it can be made again from the log."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from pathlib import Path

from tasuki_controller import backups, recovery, restoring
from tasuki_controller.cluster.overlay import merge, seen_through
from tasuki_controller.commit import DiskError
from tasuki_controller.core.store import Batch
from tasuki_controller.rocks import RocksDisk
from tasuki_proto.durable_files import make_private_directory, sync_file

# How much a store may hold back. Writing it takes a few milliseconds.
HELD_KEYS = 2048
HELD_BYTES = 512 * 1024


class _LazyDisk(RocksDisk):
    """Holds small batches back and writes them as one, so a record that changes at every turn is written once."""

    def __init__(self, directory: Path) -> None:
        self._held, self._held_bytes = Batch(), 0
        super().__init__(directory)

    def write(self, batch: Batch) -> None:
        merge(self._held, batch)
        self._held_bytes += sum(map(len, filter(None, batch.writes.values())))
        if batch.wipes or len(self._held.writes) >= HELD_KEYS or self._held_bytes >= HELD_BYTES:
            self._let_go()

    def _let_go(self) -> None:
        if self._held:
            super().write(self._held)
            self._held, self._held_bytes = Batch(), 0

    def get_many(self, wanted: list[bytes]) -> list[bytes | None]:
        return seen_through(self._held, wanted, super().get_many(wanted))

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]:
        self._let_go()
        return super().scan(start, end, descending)

    def checkpoint(self, directory: Path) -> None:
        self._let_go()
        super().checkpoint(directory)

    def close(self) -> None:
        # The log has it too.
        with suppress(DiskError):
            self._let_go()
        super().close()


class RocksLocal:
    def __init__(self, home: Path) -> None:
        """Blocks while RocksDB recovers. `home` is this shard's alone."""
        self._home, self._directory = home, home / "store"
        make_private_directory(self._directory)
        recovery.check(self._directory)
        self._open()

    def _open(self) -> None:
        self.disk = _LazyDisk(self._directory)
        self.archives = backups.Archives(self.disk)

    def get_many(self, keys: list[bytes]) -> list[bytes | None]:
        return self.disk.get_many(keys)

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]:
        return self.disk.scan(start, end, descending)

    def write(self, batch: Batch) -> None:
        self.disk.write(batch)

    async def export(self) -> AsyncIterator[bytes]:
        async with aclosing(self.archives.make()) as chunks:
            async for chunk in chunks:
                yield chunk

    async def replace(self, chunks: AsyncIterator[bytes]) -> None:
        archive = self._home / "snapshot.tar"
        try:
            with archive.open("wb") as file:
                async for chunk in chunks:
                    await asyncio.to_thread(file.write, chunk)
            await asyncio.to_thread(self._unpack, archive)
        finally:
            archive.unlink(missing_ok=True)

    def _unpack(self, archive: Path) -> None:
        scratch = self._home / "unpacking"
        shutil.rmtree(scratch, ignore_errors=True)
        make_private_directory(scratch)
        if archive.stat().st_size:
            restoring.unpack(archive, scratch)
        for path in scratch.iterdir():
            sync_file(path)
        self.disk.close()
        shutil.rmtree(self._directory)
        scratch.rename(self._directory)
        self._open()

    def close(self) -> None:
        self.disk.close()
