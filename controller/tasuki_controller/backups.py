"""A backup: a RocksDB checkpoint and its receipt, as a tar file that is made while it is sent."""

import asyncio
import shutil
import tarfile
import tempfile
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from pathlib import Path

from tasuki_controller import receipt, recovery
from tasuki_controller.rocks import RocksDisk
from tasuki_proto import limits
from tasuki_proto.v1 import admin_pb2, common_pb2

_CHUNK_BYTES = limits.MIB
_CHECKPOINTS = "checkpoint-"


class Archives:
    def __init__(self, disk: RocksDisk) -> None:
        self._disk = disk
        self._flushing = asyncio.Lock()
        # A crash leaves these, and their links would keep old tables on the disk for ever.
        for stale in disk.directory.parent.glob(f"{_CHECKPOINTS}*"):
            shutil.rmtree(stale, ignore_errors=True)

    async def make(self) -> AsyncGenerator[bytes]:
        """The store as it stands between two turns, with all that was acknowledged before the call."""
        disk = self._disk
        with tempfile.TemporaryDirectory(prefix=_CHECKPOINTS, dir=disk.directory.parent) as scratch:
            directory = Path(scratch, recovery.SHARD)
            async with self._flushing:
                await asyncio.to_thread(disk.flush)
            disk.checkpoint(directory)
            (directory / receipt.NAME).write_bytes(receipt.encode(disk.batches))
            chunks = _tar(directory)
            while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
                yield chunk

    async def stream(self, shard: common_pb2.Shard) -> AsyncGenerator[admin_pb2.BackupResponse]:
        yield admin_pb2.BackupResponse(shard=shard)
        with recovery.explained(self._disk.directory):
            async with aclosing(self.make()) as chunks:
                async for chunk in chunks:
                    yield admin_pb2.BackupResponse(data=chunk)


def _tar(directory: Path) -> Iterator[bytes]:
    """The receipt is last, so an archive that has it is whole."""
    for path in sorted(directory.iterdir(), key=lambda path: (path.name == receipt.NAME, path.name)):
        header, status = tarfile.TarInfo(f"{directory.name}/{path.name}"), path.stat()
        header.size, header.mtime, header.mode = status.st_size, int(status.st_mtime), 0o600
        yield header.tobuf()
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
        yield bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
