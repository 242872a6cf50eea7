"""`tasuki schedule`."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import LIMIT, After, All, Json, Limit
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, flag

if TYPE_CHECKING:
    from tasuki.client.status import Schedule

group = typer.Typer(name="schedule", help="Start tasks or send inputs on a cron schedule.")

Name = Annotated[str, typer.Argument(metavar="NAME")]

_COLUMNS: "list[Column[Schedule]]" = [
    Column("name", lambda each: each.name),
    Column("cron", lambda each: each.cron),
    Column("timezone", lambda each: each.timezone),
    Column("target", lambda each: f"task {each.kind}" if each.kind else f"relay {each.relay}"),
    Column("last", lambda each: wording.when(each.last_tick), is_minor=True),
    Column("next", lambda each: wording.when(each.next_tick)),
]


@group.command()
def add(
    name: Name,
    cron: Annotated[str, typer.Argument(metavar="CRON", help="Five fields, or six with seconds first.")],
    kind: Annotated[str | None, flag("kind", "Start a task of this kind.", of="schedule add")] = None,
    relay: Annotated[str | None, flag("relay", "Or send this relay an input.", of="schedule add")] = None,
    input: Annotated[str, flag("input", "The input.", of="schedule add", metavar="JSON")] = "null",
    timezone: Annotated[str, flag("timezone", "An IANA name.", of="schedule add")] = "UTC",
    conversation: Annotated[str | None, flag("conversation", "For its tasks.", of="schedule add")] = None,
    missed: Annotated[
        Literal["latest", "all", "skip"],
        flag("missed", "Which to run of the ticks that pass while the controller is down.", of="schedule add"),
    ] = "latest",
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Add a schedule, or replace the one with this name."""
    from tasuki_cli.exchange import json_argument

    if (kind is None) == (relay is None):
        raise typer.BadParameter("give either --kind or --relay.")
    value = json_argument(input)
    with connect(controller) as client:
        client.admin.add_schedule(
            name, cron, kind=kind, relay=relay, input=value, timezone=timezone, conversation=conversation, missed=missed
        )
        first = next(iter(client.admin.next_ticks(name, 1)), None)
    answers.done(json, f"Added {name}. Its next tick is at {wording.when(first)}.", name=name, next_tick=first)


@group.command("list")
def list_schedules(
    limit: Limit = LIMIT, after: After = None, all: All = False, controller: Address = ADDRESS, json: Json = False
) -> None:
    """List schedules, by name."""
    with connect(controller) as client:
        found = [each for each in client.admin.schedules() if each.name > (after or "")]
    answers.Pager(json, limit, all).show(found, _COLUMNS, lambda each: each.name, "No schedules.")


@group.command("next")
def next_ticks(
    name: Name,
    count: Annotated[int, flag("count", "How many.", of="schedule next", min=1, max=1000)] = 5,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Print a schedule's coming ticks, in its time zone."""
    from zoneinfo import ZoneInfo

    with connect(controller) as client:
        ticks = client.admin.next_ticks(name, count)
        zone = next((each.timezone for each in client.admin.schedules() if each.name == name), "UTC")
    for tick in ticks:
        answers.show(json, tick.astimezone(ZoneInfo(zone)), lambda time: screen.line(wording.when(time) or ""))


@group.command()
def remove(name: Name, controller: Address = ADDRESS, json: Json = False) -> None:
    """Remove a schedule. What it has started goes on."""
    with connect(controller) as client:
        # The removal alone would succeed for a mistyped name.
        client.admin.next_ticks(name, 0)
        client.admin.remove_schedule(name)
    answers.done(json, f"Removed {name}.", name=name)
