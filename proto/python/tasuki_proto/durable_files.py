"""A new file or directory survives power loss only once the directory that names it has been synced too."""

import os
import sys
from pathlib import Path


def sync_file(path: Path) -> None:
    _sync(path, os.O_RDWR)


def sync_directory(directory: Path) -> None:
    # Windows cannot open a directory, and journals its entries.
    if sys.platform != "win32":
        _sync(directory, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_private_directory(directory: Path) -> None:
    """With any parents that are missing. One that exists is left as it is."""
    if not directory.is_dir():
        make_private_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        sync_directory(directory.parent)
