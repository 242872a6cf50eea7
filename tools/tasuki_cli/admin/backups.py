"""`tasuki backup` and `tasuki restore`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from tasuki_cli.admin import answers
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import Json
from tasuki_cli.flags import ADDRESS, Address, flag


def backup(
    path: Annotated[str, typer.Argument(metavar="PATH", help="A new file, or a directory to put one in.")],
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Save all that a running controller has acknowledged, as one file on this machine."""
    with connect(controller) as client:
        saved = client.admin.backup(path)
    answers.done(json, f"Saved store {saved.store_id} to {saved.path}: {saved.bytes:,} bytes.", **asdict(saved))


def restore(
    backup: Annotated[Path, typer.Argument(metavar="BACKUP", help="A file from `tasuki backup`.")],
    data: Annotated[Path, flag("data", "The new data directory.", metavar="DIR")],
    salvage: Annotated[
        bool, flag("salvage", "BACKUP is a damaged data directory: keep what comes before the damage.", of="restore")
    ] = False,
    json: Json = False,
) -> None:
    """Check a backup and make a data directory from it, with a new identity. Needs no controller."""
    from tasuki_controller import restoring

    made = (restoring.salvage if salvage else restoring.restore)(backup, data)
    message = f"Restored {made.records:,} records of store {made.source_store_id} into {data}, as {made.store_id}."
    if made.lost_batches:
        message += f" Batches of acknowledged writes that are lost: {made.lost_batches:,}."
    answers.done(json, message, **asdict(made))
