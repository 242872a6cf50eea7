"""A shard's store in RocksDB.

Each batch stores its own number and deletes that of the one before, except that the first stores a zero. So if the
batches that were recovered are a prefix of those written, two numbers are left: zero, and the length of that prefix.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import rocksdict

from tasuki_controller.commit import DiskError
from tasuki_controller.core import keys
from tasuki_controller.core.store import Batch
from tasuki_controller.receipt import ReceiptWriter
from tasuki_proto.durable_files import sync_directory
from tasuki_proto.errors import TasukiError
from tasuki_proto.limits import MIB

# After all of the core's tables.
_BATCH_NUMBER = b"\xff"


class RocksReader:
    """Changes none of RocksDB's files. With `strict`, a log that ends in a damaged record is an error."""

    def __init__(self, directory: Path, *, strict: bool = False, writable: bool = False) -> None:
        self.directory = directory
        access = rocksdict.AccessType.read_write() if writable else rocksdict.AccessType.read_only(False)
        try:
            self._db = rocksdict.Rdict(str(directory), _options(strict), access_type=access)
        except Exception as error:
            raise self._failure(error) from None

    def damage(self, evidence: str) -> DiskError:
        message = (
            f"{self.directory} is damaged: {evidence}. Restore a backup with `tasuki restore`, or keep what comes "
            "before damage in the log with `tasuki restore --salvage`."
        )
        return DiskError(TasukiError("storage.corrupt", message), evidence)

    def _failure(self, error: Exception) -> DiskError:
        # rocksdict raises plain `Exception`, with RocksDB's status as its text.
        if str(error).startswith("Corruption") or "No such file" in str(error):
            return self.damage(str(error))
        message = (
            f"cannot use {self.directory}: {error}. All that was acknowledged is stored; fix the disk and restart."
        )
        return DiskError(TasukiError("storage.failed", message))

    def get_many(self, wanted: list[bytes]) -> list[bytes | None]:
        try:
            return cast(list[bytes | None], self._db.get(wanted))  # type: ignore[arg-type]
        except Exception as error:
            raise self._failure(error) from None

    def scan(self, start: bytes, end: bytes, descending: bool = False) -> Iterator[tuple[bytes, bytes]]:
        # Without the bound, a scan would wade through the deleted keys of the next table.
        options = rocksdict.ReadOptions()
        options.set_iterate_upper_bound(end)
        cursor = self._db.iter(options)
        if descending:
            # rocksdict's `set_iterate_lower_bound` sets the upper one, so the lower is checked here.
            cursor.seek_for_prev(end)
            while cursor.valid() and (key := cast(bytes, cursor.key())) >= start:
                yield key, cursor.value()
                cursor.prev()
        else:
            cursor.seek(start)
            while cursor.valid():
                yield cursor.key(), cursor.value()
                cursor.next()
        try:
            # An iterator that meets a damaged block just stops, which must not pass for the end of the data.
            cursor.status()
        except Exception as error:
            # The traceback would keep it, and it would keep the store open and locked.
            del cursor
            raise self._failure(error) from None

    def count_batches(self) -> int:
        numbers = [keys.last_number(key) for key, _ in self.scan(_BATCH_NUMBER, 2 * _BATCH_NUMBER)]
        if len(numbers) > 2:
            raise self.damage(f"there is a gap after batch {numbers[1]:,}")
        if numbers and numbers[0] != 0:
            raise self.damage("its first batches are missing")
        return numbers[-1] if numbers else 0

    def close(self) -> None:
        # It flushes first, which fails if it is read-only or its disk is full. The log has all that matters.
        with suppress(Exception):
            self._db.close()
        del self._db


class RocksDisk(RocksReader):
    """Opening drops whatever follows a damaged record in the log, so check first that it may: see `recovery`."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory, writable=True)
        try:
            self.batches = self.count_batches()
            # RocksDB has moved what it recovered into synced tables.
            self._receipt = ReceiptWriter(directory, self.batches)
            sync_directory(directory)
        except BaseException:
            super().close()
            raise

    def write(self, batch: Batch) -> None:
        rocks = rocksdict.WriteBatch(raw_mode=True)
        for prefix in batch.wipes:
            rocks.delete_range(prefix, keys.end_of(prefix))
        put, writes = rocks.put, batch.writes
        # In key order, each insert starts from where the last one ended, which more than pays for the sort.
        for key in sorted(writes):
            value = writes[key]
            if value is None:
                rocks.delete(key)
            else:
                put(key, value)
        if self.batches:
            rocks.delete(_BATCH_NUMBER + self.batches.to_bytes(8))
        else:
            put(_BATCH_NUMBER + bytes(8), b"")
        put(_BATCH_NUMBER + (self.batches + 1).to_bytes(8), b"")
        try:
            # A synced write would hold the GIL while it waits; `flush_wal` does not.
            self._db.write(rocks)
        except Exception as error:
            raise self._failure(error) from None
        self.batches += 1

    def sync(self) -> None:
        batches = self.batches
        try:
            self._db.flush_wal(True)
            self._receipt.write(batches)
        except Exception as error:
            raise self._failure(error) from None

    def flush(self) -> None:
        """Move what is in memory into tables. May run on another thread, beside `write`."""
        try:
            self._db.flush(True)
        except Exception as error:
            raise self._failure(error) from None

    def checkpoint(self, directory: Path) -> None:
        """Link the store's files into a new directory. It flushes while holding the GIL, so `flush` first."""
        try:
            rocksdict.Checkpoint(self._db).create_checkpoint(str(directory))
        except Exception as error:
            raise self._failure(error) from None

    def close(self) -> None:
        self._receipt.close()
        super().close()


def _options(strict: bool) -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(rocksdict.Cache(32 * MIB))
    # Without raw mode, rocksdict pickles.
    options = rocksdict.Options(raw_mode=True)
    options.create_if_missing(True)
    options.set_block_based_table_factory(table)
    options.set_compression_type(rocksdict.DBCompressionType.lz4())
    options.set_write_buffer_size(32 * MIB)
    options.set_keep_log_file_num(3)
    modes = rocksdict.DBRecoveryMode
    options.set_wal_recovery_mode(modes.absolute_consistency() if strict else modes.point_in_time())
    return options
