"""A small file beside RocksDB's own that says how many batches were durable when it was last written.

A damaged log and a torn one can look alike, so RocksDB alone cannot tell whether what it drops was acknowledged.
The receipt is written after each sync and before that sync's effects, so it may be behind the log but never ahead.
Its layout is the same in every format, which lets a release name a format whose other files it cannot read.
"""

import os
import time
import zlib
from pathlib import Path
from struct import Struct
from typing import NamedTuple

from tasuki_controller.core import keys

NAME = "RECEIPT"
# The page cache keeps it through a crash of the process. Syncing it with every batch would double a commit's cost.
SYNC_SECONDS = 1.0

_FIELDS = Struct(">IQ")


class Receipt(NamedTuple):
    format_version: int
    batches: int


def encode(batches: int) -> bytes:
    fields = _FIELDS.pack(keys.FORMAT_VERSION, batches)
    return fields + zlib.crc32(fields).to_bytes(4)


def read(directory: Path) -> Receipt | None:
    """None if it is missing or damaged."""
    path = directory / NAME
    data = path.read_bytes() if path.exists() else b""
    fields, checksum = data[: _FIELDS.size], data[_FIELDS.size :]
    return Receipt(*_FIELDS.unpack(fields)) if checksum == zlib.crc32(fields).to_bytes(4) else None


class ReceiptWriter:
    def __init__(self, directory: Path, batches: int) -> None:
        (directory / NAME).touch()
        self._file = (directory / NAME).open("r+b", buffering=0)
        self._sync_at = 0.0
        self.write(batches)

    def write(self, batches: int) -> None:
        self._file.seek(0)
        self._file.write(encode(batches))
        if (now := time.monotonic()) >= self._sync_at:
            self._sync_at = now + SYNC_SECONDS
            os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
