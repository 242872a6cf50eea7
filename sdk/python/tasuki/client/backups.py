"""Receives a backup, into a file that gets its name only when it is whole and on disk."""

import asyncio
import os
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import IO

from tasuki.client.connection import Connection
from tasuki_proto.durable_files import sync_directory
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2


@dataclass(frozen=True, slots=True)
class Backup:
    path: Path
    store_id: str
    bytes: int


async def save(connection: Connection, place: str | os.PathLike[str]) -> Backup:
    path = Path(place)
    try:
        if path.is_dir() or os.fspath(place).endswith(("/", os.sep)):
            path /= f"tasuki-{datetime.now(UTC):%Y%m%dT%H%M%S.%f}Z.tar"
        if path.exists():
            raise TasukiError("backup.failed", f"{path} exists. Choose another name, or a directory.")
        # Private to its owner, as the data directory is.
        descriptor, unfinished = tempfile.mkstemp(".partial", f".{path.name[:100]}.", path.parent)
        try:
            with open(descriptor, "wb") as file:
                store_id = await connection.ask(partial(_receive, connection, file), admin_pb2.BackupRequest())
                file.flush()
                await asyncio.to_thread(os.fsync, descriptor)
            os.replace(unfinished, path)
        finally:
            Path(unfinished).unlink(missing_ok=True)
        sync_directory(path.parent)
        return Backup(path, store_id, path.stat().st_size)
    except OSError as error:
        raise TasukiError("backup.failed", f"cannot write {path}: {error.strerror}. Choose another place.") from None


async def _receive(connection: Connection, file: IO[bytes], request: admin_pb2.BackupRequest) -> str:
    """After a broken connection, this starts again with a new checkpoint."""
    file.seek(0)
    file.truncate()
    stream, store_id = connection.admin.Backup(request), ""
    try:
        async for response in stream:
            store_id = store_id or response.shard.store_id
            await asyncio.to_thread(file.write, response.data)
    finally:
        stream.cancel()
    return store_id
