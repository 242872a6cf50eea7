"""`tasuki hosts`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from tasuki_cli.admin import answers, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import LIMIT, After, All, Json, Limit
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, flag

if TYPE_CHECKING:
    from tasuki.client.status import HostStatus

group = typer.Typer(name="hosts", help="List and drain the connected hosts.")

_POLL_SECONDS = 0.05
_COLUMNS: "list[Column[HostStatus]]" = [
    Column("id", lambda host: host.id),
    Column("name", lambda host: host.name),
    Column("status", lambda host: "draining" if host.draining else "active"),
    Column("connected", lambda host: wording.moment(host.connected_at_ms), is_minor=True),
    Column("nodes", lambda host: len(host.nodes)),
    Column("kinds", lambda host: len(host.kinds)),
    Column("running", lambda host: sum(holding.leased for holding in host.nodes + host.kinds)),
]


@group.command("list")
def list_hosts(
    limit: Limit = LIMIT, after: After = None, all: All = False, controller: Address = ADDRESS, json: Json = False
) -> None:
    """List hosts, in the order that they connected."""
    with connect(controller) as client:
        # Ids are rising numbers.
        found = [host for host in client.admin.hosts() if not after or (len(host.id), host.id) > (len(after), after)]
    answers.Pager(json, limit, all).show(found, _COLUMNS, lambda host: host.id, "No hosts.")


@group.command()
def drain(
    host: Annotated[str, typer.Argument(metavar="HOST", help="Its id or its name.")],
    wait: Annotated[bool, flag("wait", "Return when it has gone.", of="hosts drain")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Have a host finish what it is running, and exit."""
    with connect(controller) as client:
        client.admin.drain_host(host)
        while wait and any(each.draining and host in (each.id, each.name) for each in client.admin.hosts()):
            time.sleep(_POLL_SECONDS)
    answers.done(json, f"Host {host} {'has gone' if wait else 'is draining'}.", host=host, gone=wait)
