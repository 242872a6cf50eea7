"""`tasuki status` and `tasuki why`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers, relay, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.options import UNWELL, Json
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, flag

if TYPE_CHECKING:
    from tasuki.client.status import Finding, KindStatus, Status

_KINDS: "list[Column[tuple[str, KindStatus]]]" = [
    Column("kind", lambda pair: pair[0]),
    Column("version", lambda pair: pair[1].version),
    Column("hosts", lambda pair: len(pair[1].host_versions)),
    Column("tasks", lambda pair: wording.counts(pair[1].tasks), is_prose=True),
]


def status(
    check: Annotated[bool, flag("check", "Exit with 3 if anything needs attention.")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Show relays, tasks, and what needs attention."""
    with connect(controller) as client:
        found = client.admin.status()
    answers.show(json, found, _draw_status)
    if check and found.problems:
        raise typer.Exit(UNWELL)


def _draw_status(found: "Status") -> None:
    screen.fields({"started": wording.moment(found.started_at_ms), "hosts": found.hosts})
    screen.section(relay.COLUMNS, found.relays)
    if more := found.relay_count - len(found.relays):
        screen.line(f"and {terminal.count(more, 'other relay')}; see `tasuki relay list --all`")
    screen.section(_KINDS, found.kinds.items())
    for finding in found.problems:
        screen.line()
        _draw_finding(finding, [wording.gist(finding.error) or ""] if finding.error else [])
    if not found.problems:
        screen.line()
        screen.line("Nothing needs attention.")


def why(
    target: Annotated[
        str,
        typer.Argument(metavar="TARGET", help="RELAY, RELAY/NODE, RELAY/NODE/KEY, RELAY/RUN, a kind, or a task's id."),
    ],
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Say why something is not moving, and what to do."""
    with connect(controller) as client:
        findings = client.admin.why(target)
    if json:
        answers.as_json(*findings)
        return
    for index, finding in enumerate(findings):
        if index:
            screen.line()
        _draw_finding(finding, wording.error(finding.error))


def _draw_finding(finding: "Finding", error: list[str]) -> None:
    screen.line(screen.status(finding.cause), "  ", (finding.subject, "bold"))
    screen.line("  ", finding.message)
    for text in error:
        screen.line("  | ", (text, "dim"))
    if finding.remedy:
        screen.line("  ", (finding.remedy, "cyan"))
