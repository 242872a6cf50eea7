"""Makes a new data directory from a backup, or from what can be read of a damaged directory."""

import re
import shutil
import tarfile
import zlib
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from lzma import LZMAError
from pathlib import Path

from tasuki_controller import receipt, recovery
from tasuki_controller.commit import DiskError
from tasuki_controller.core import identity
from tasuki_controller.core.store import Store
from tasuki_controller.rocks import RocksDisk, RocksReader
from tasuki_proto.durable_files import make_private_directory, sync_directory, sync_file
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_store_id

_MEMBER = re.compile(rf"{recovery.SHARD}/(\w[\w.-]*)", re.ASCII)


@dataclass(frozen=True, slots=True)
class Restored:
    store_id: str
    source_store_id: str
    records: int
    # Acknowledged commits that a salvage could not keep.
    lost_batches: int


def restore(backup: Path, data: Path) -> Restored:
    if backup.is_dir():
        raise _invalid(backup, "it is a directory. Name a file that `tasuki backup` wrote, or add --salvage")
    return _build(backup, data, partial(unpack, backup))


def salvage(damaged: Path, data: Path) -> Restored:
    if not (damaged / recovery.SHARD).is_dir():
        raise _invalid(damaged, "it is not a data directory, which --salvage takes")
    return _build(damaged, data, partial(_copy, damaged))


def _build(source: Path, data: Path, fill: Callable[[Path], int]) -> Restored:
    """The store gets its name last, so a restore that is cut short leaves nothing that a controller would open."""
    directory, scratch = data / recovery.SHARD, data / "restoring"
    with recovery.explained(data), recovery.owning(data):
        if directory.exists():
            raise TasukiError("storage.not_empty", f"{data} holds a store already. Restore into a new directory.")
        if (data / recovery.REPLICAS).exists():
            raise TasukiError("storage.not_empty", f"{data} belongs to a cluster. Restore into a new directory.")
        shutil.rmtree(scratch, ignore_errors=True)
        make_private_directory(scratch)
        try:
            restored = _renew(scratch, fill(scratch))
            for path in scratch.iterdir():
                sync_file(path)
            scratch.rename(directory)
            sync_directory(data)
        except DiskError as error:
            if error.evidence:
                raise _invalid(source, f"it is damaged: {error.evidence}. Use another backup") from None
            raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return restored


def unpack(backup: Path, directory: Path) -> int:
    try:
        file = backup.open("rb")
    except OSError as error:
        raise _invalid(backup, error.strerror or str(error)) from None
    try:
        with file, tarfile.open(fileobj=file, mode="r|*") as archive:
            for member in archive:
                name = _MEMBER.fullmatch(member.name)
                if not (name and member.isfile() and (content := archive.extractfile(member))):
                    raise _invalid(backup, f"it holds {member.name!r:.100}, so `tasuki backup` did not write it")
                with (directory / name[1]).open("wb") as copy:
                    shutil.copyfileobj(content, copy)
    except (tarfile.TarError, EOFError, zlib.error, LZMAError) as error:
        raise _invalid(backup, f"it is not a whole file from `tasuki backup`: {error}") from None
    if not receipt.read(directory):
        raise _invalid(backup, "it is cut short or damaged. Use another backup")
    recovery.check(directory)
    return 0


def _copy(damaged: Path, directory: Path) -> int:
    with recovery.owning(damaged):
        shutil.copytree(damaged / recovery.SHARD, directory, dirs_exist_ok=True)
    directory.chmod(0o700)
    if kept := receipt.read(directory):
        identity.check_format(kept.format_version)
    with closing(RocksReader(directory)) as reader:
        return max(0, kept.batches - reader.count_batches()) if kept else 0


def _renew(directory: Path, lost_batches: int) -> Restored:
    with closing(RocksDisk(directory)) as disk:
        # Reading every record checks every block's checksum.
        records = sum(1 for _ in disk.scan(b"", b"\xff"))
        store, store_id = Store(disk), new_store_id()
        if (meta := identity.read(store)) is None:
            raise disk.damage("it has no record of which store it is")
        identity.renew(store, store_id)
        disk.write(store.take_batch())
        disk.sync()
    return Restored(store_id, meta.store_id, records, lost_batches)


def _invalid(source: Path, reason: str) -> TasukiError:
    return TasukiError("backup.invalid", f"cannot restore {source}: {reason}.")
