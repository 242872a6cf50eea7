"""`tasuki cluster`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tasuki_cli.admin import answers, moving, screen
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import UNWELL, Json
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, flag

if TYPE_CHECKING:
    from tasuki.client.status import ClusterStatus, ControllerStatus, ShardStatus

group = typer.Typer(name="cluster", help="Look after controllers that share a PostgreSQL database.")
group.command("import")(moving.import_directory)
group.command("renew")(moving.renew)

_CONTROLLERS: "list[Column[ControllerStatus]]" = [
    Column("controller", lambda controller: controller.address),
    Column("status", lambda controller: "leaving" if controller.leaving else "active"),
    Column("shards", lambda controller: ", ".join(map(str, controller.shards)), is_prose=True),
]
_SHARDS: "list[Column[ShardStatus]]" = [
    Column("shard", lambda shard: shard.index),
    Column("status", lambda shard: "active" if shard.owner else "no_owner"),
    Column("owner", lambda shard: shard.owner),
    Column("epoch", lambda shard: shard.epoch),
    Column("log bytes", lambda shard: shard.log_bytes, is_minor=True),
    Column("snapshot bytes", lambda shard: shard.snapshot_bytes, is_minor=True),
    Column("standbys", lambda shard: ", ".join(shard.standbys), is_prose=True),
]


@group.command()
def status(
    check: Annotated[
        bool, flag("check", "Exit with 3 if a shard has no owner, or PostgreSQL is away.", of="cluster status")
    ] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Show the controllers, and who owns and follows each shard."""
    with connect(controller) as client:
        found = client.admin.cluster()
    answers.show(json, found, _draw)
    if check and found.id and (found.cut_off or not all(shard.owner for shard in found.shards)):
        raise typer.Exit(UNWELL)


def _draw(found: "ClusterStatus") -> None:
    if not found.id:
        screen.line("This controller has a store of its own, and is in no cluster.")
        return
    screen.fields({"cluster": found.id, "as seen by": found.address})
    if found.cut_off:
        screen.line(("That controller cannot reach PostgreSQL, so it serves no shard, and this may be old.", "red"))
    screen.section(_CONTROLLERS, found.controllers)
    screen.section(_SHARDS, found.shards)
