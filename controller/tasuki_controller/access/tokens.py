"""The tokens file. Each line has a token's name, role and hash; the token itself is stored nowhere."""

import hashlib
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from tasuki_proto.durable_files import sync_directory
from tasuki_proto.errors import TasukiError, misconfigured


class Role(StrEnum):
    host = "host"
    client = "client"
    admin = "admin"


# Lets a scanner for leaked secrets know one.
PREFIX = "tasuki_"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
_LINE = re.compile(rf"({_NAME.pattern})\s+({'|'.join(Role)})\s+sha256:([0-9a-fA-F]{{64}})")
_MAX_BYTES = 2**20
_LOCK_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Entry:
    name: str
    role: Role
    digest: bytes = field(repr=False)


def digest(token: str) -> bytes:
    """A token is 256 random bits, so a slow or salted hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def read(path: Path) -> list[Entry]:
    return _parse(path, _lines(path))


def create(path: Path, name: str, role: Role) -> str:
    """Returns the new token. Makes the file if there is none."""
    if not _NAME.fullmatch(name):
        raise misconfigured("a token's name is up to 64 letters, digits and . _ @ -, starting with a letter or digit.")
    token = PREFIX + secrets.token_hex(32)
    with _replacing(path) as file:
        lines = _lines(path) if path.exists() else []
        if any(entry.name == name for entry in _parse(path, lines)):
            message = f"{path} already has a token named {name}. Choose another name, or revoke that one first."
            raise TasukiError("token.exists", message)
        _write(file, [*lines, f"{name} {role} sha256:{digest(token).hex()}"])
    return token


def revoke(path: Path, name: str) -> None:
    with _replacing(path) as file:
        lines = _lines(path)
        if not any(entry.name == name for entry in _parse(path, lines)):
            raise TasukiError("token.not_found", f"{path} has no token of that name. `tasuki token list` shows them.")
        _write(file, [line for line in lines if line.split()[:1] != [name]])


def _lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        advice = (
            "`tasuki token create` makes one" if isinstance(error, FileNotFoundError) else "Check its path and mode"
        )
        raise misconfigured(f"cannot read the tokens file {path}: {error.strerror}. {advice}.") from None
    if len(data) > _MAX_BYTES:
        raise misconfigured(f"{path} is over 1 MiB, which is too large for a tokens file.")
    return [line.decode("utf-8-sig", errors="surrogateescape") for line in data.splitlines()]


def _parse(path: Path, lines: list[str]) -> list[Entry]:
    entries, seen = [], set[str | bytes]()
    for number, line in enumerate(lines, 1):
        if not (text := line.partition("#")[0].strip()):
            continue
        # No message quotes the line, where somebody may have pasted a token.
        if not (match := _LINE.fullmatch(text)):
            form = f"NAME {'|'.join(Role)} sha256:HASH"
            raise misconfigured(f"line {number} of {path} is not `{form}`. Remove it, and use `tasuki token create`.")
        entry = Entry(match[1], Role(match[2]), bytes.fromhex(match[3]))
        if entry.name in seen or entry.digest in seen:
            raise misconfigured(f"line {number} of {path} repeats a name or a hash. Remove one of the two lines.")
        seen |= {entry.name, entry.digest}
        entries.append(entry)
    return entries


def _write(file: BinaryIO, lines: list[str]) -> None:
    data = "".join(f"{line}\n" for line in lines).encode(errors="surrogateescape")
    if len(data) > _MAX_BYTES:
        raise misconfigured("the tokens file would be over 1 MiB. Revoke some tokens first.")
    file.write(data)


@contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """The draft is also the lock, without which two commands at once could bring a revoked token back."""
    path = path.resolve()
    draft = path.with_name(f"{path.name}.lock")
    try:
        file = _open_alone(draft)
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                shutil.copymode(path, draft)
                if sys.platform != "win32":
                    # Root may be editing it for the controller's user.
                    os.chown(draft, path.stat().st_uid, path.stat().st_gid)
            draft.replace(path)
        except BaseException:
            draft.unlink(missing_ok=True)
            raise
        sync_directory(path.parent)
    except OSError as error:
        raise misconfigured(f"cannot write {path}: {error.strerror}. Check its directory and its owner.") from None


def _open_alone(draft: Path) -> BinaryIO:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            return open(draft, "xb", opener=lambda path, flags: os.open(path, flags, 0o600))
        except FileExistsError:
            time.sleep(0.02)
    raise misconfigured(f"another command is changing the tokens. If none is running, delete {draft}.")
