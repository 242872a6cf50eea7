"""The `Disk` that RocksDB provides."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import rocksdict

from tasuki_controller.core import keys
from tasuki_controller.core.store import Batch
from tasuki_proto.errors import TasukiError
from tasuki_proto.limits import MIB


class RocksDisk:
    def __init__(self, directory: Path) -> None:
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._db = rocksdict.Rdict(str(directory / "shard-0"), _options())
        except Exception as error:
            # rocksdict raises plain `Exception`.
            if "lock" in str(error).lower() and "LOCK" in str(error):
                message = f"another controller is using {directory}. Stop it, or choose another directory."
                raise TasukiError("storage.locked", message) from None
            raise TasukiError("storage.failed", f"cannot open {directory}: {error}") from None

    def get_many(self, wanted: list[bytes]) -> list[bytes | None]:
        return cast(list[bytes | None], self._db.get(wanted))  # type: ignore[arg-type]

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
                yield cast(bytes, cursor.key()), cursor.value()
                cursor.next()
        # An iterator that meets a damaged block just stops, which must not pass for the end of the data.
        cursor.status()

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
        # A synced write would hold the GIL while it waits; `flush_wal` does not.
        self._db.write(rocks)

    def sync(self) -> None:
        self._db.flush_wal(True)

    def close(self) -> None:
        self._db.close()


def _options() -> rocksdict.Options:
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
    # The default mode would silently drop everything after a damaged record.
    options.set_wal_recovery_mode(rocksdict.DBRecoveryMode.tolerate_corrupted_tail_records())
    return options
