"""Opens a data directory, once it is sure that doing so loses nothing that was acknowledged.

No recovery mode of RocksDB's is enough. `point_in_time` silently drops all that follows a flipped byte.
`tolerate_corrupted_tail_records` does that if the byte is in a record's length, and refuses a tail torn into zeros.
`absolute_consistency` refuses any torn tail. All three accept a log that is cut between records. So the store is first
read without being changed, and compared with its receipt.
"""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import filelock

from tasuki_controller import receipt
from tasuki_controller.commit import DiskError
from tasuki_controller.core import identity
from tasuki_controller.core.store import Store
from tasuki_controller.rocks import RocksDisk, RocksReader
from tasuki_proto.durable_files import make_private_directory
from tasuki_proto.errors import TasukiError

SHARD = "shard-0"
# Where a member of a cluster keeps its stores instead.
REPLICAS = "replicas"

log = logging.getLogger("tasuki.controller")


@contextmanager
def open_disk(data: Path) -> Iterator[RocksDisk]:
    directory = data / SHARD
    with ExitStack() as stack:
        with explained(data):
            stack.enter_context(owning(data))
            if (data / REPLICAS).exists():
                message = f"{data} belongs to a cluster, whose data is in PostgreSQL. Give --log, or another directory."
                raise TasukiError("cluster.misconfigured", message)
            make_private_directory(directory)
            # A copy may not have kept the mode. `data` itself may be shared, as a mount point often is.
            directory.chmod(0o700)
            check(directory)
            disk = stack.enter_context(closing(RocksDisk(directory)))
        yield disk


@contextmanager
def explained(data: Path) -> Iterator[None]:
    try:
        yield
    except DiskError as error:
        raise error.reason from None
    except OSError as error:
        raise TasukiError("storage.failed", f"cannot use {data}: {error}. Fix that and try again.") from None


@contextmanager
def owning(data: Path) -> Iterator[None]:
    """RocksDB's own lock would come too late, since reading does not take it."""
    if (data / receipt.NAME).exists():
        raise TasukiError("storage.failed", f"{data} is a store, not a data directory. Give the directory it is in.")
    make_private_directory(data)
    try:
        held = filelock.FileLock(data / "lock", mode=0o600, thread_local=False).acquire(blocking=False)
    except filelock.Timeout:
        message = f"another controller is using {data}. Stop it, or choose another directory."
        raise TasukiError("storage.locked", message) from None
    with held:
        yield


def check(directory: Path) -> None:
    """Raise unless the store is in a known format and has every batch that its receipt counts."""
    kept = receipt.read(directory)
    if kept:
        identity.check_format(kept.format_version)
    elif not any(path.stat().st_size for pattern in ("*.sst", "*.log") for path in directory.glob(pattern)):
        return
    try:
        reader, torn = RocksReader(directory, strict=True), False
    except DiskError:
        if not kept:
            raise
        reader, torn = RocksReader(directory), True
    with closing(reader):
        identity.read(Store(reader))
        batches = reader.count_batches()
    if kept and batches < kept.batches:
        raise reader.damage(f"{kept.batches:,} batches were acknowledged, and only {batches:,} can be read")
    if torn:
        log.warning("the log ends in a torn write after batch %d, which is dropped. It was not acknowledged", batches)
    elif not kept:
        log.warning("%s is missing or damaged, so a log cut short would go unnoticed", directory / receipt.NAME)
