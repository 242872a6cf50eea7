"""`tasuki relay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tasuki_cli import terminal
from tasuki_cli.admin import answers, screen, wording
from tasuki_cli.admin.connecting import connect
from tasuki_cli.admin.consent import confirm
from tasuki_cli.admin.options import LIMIT, After, All, Json, Limit, NodeName, yes_flag
from tasuki_cli.admin.screen import Column
from tasuki_cli.flags import ADDRESS, Address, RelayName, flag
from tasuki_proto import limits
from tasuki_proto.errors import TasukiError

if TYPE_CHECKING:
    from tasuki.client.status import NodeStatus, OutputStatus, ParkedCell, RelayStatus, RelaySummary

group = typer.Typer(name="relay", help="Look at, pause, compact and delete relays.")

COLUMNS: "list[Column[RelaySummary]]" = [
    Column("relay", lambda relay: relay.name),
    Column("status", lambda relay: "paused" if relay.paused else "no_host" if relay.nodes_without_host else "active"),
    Column("cells", lambda relay: relay.cells),
    Column("backlog", lambda relay: relay.backlog),
    Column("settled", lambda relay: relay.settled),
    Column("parked", lambda relay: relay.parked_cells),
    Column("dead", lambda relay: relay.dead_letters),
    Column("runs", lambda relay: wording.counts(relay.runs), is_prose=True),
]
_NODES: "list[Column[tuple[str, NodeStatus]]]" = [
    Column("node", lambda pair: pair[0]),
    Column("hosts", lambda pair: pair[1].hosts),
    Column("cells", lambda pair: pair[1].cells),
    Column("backlog", lambda pair: pair[1].backlog),
    Column("settled", lambda pair: pair[1].settled),
    Column("parked", lambda pair: pair[1].parked_cells),
    Column("dead", lambda pair: pair[1].dead_letters),
    Column("timers", lambda pair: pair[1].timers),
    Column("after", lambda pair: ", ".join(pair[1].after)),
]
_OUTPUTS: "list[Column[tuple[str, OutputStatus]]]" = [
    Column("output", lambda pair: pair[0]),
    Column("start", lambda pair: pair[1].start),
    Column("end", lambda pair: pair[1].end),
    Column("readers", lambda pair: ", ".join(f"{name} at {at:,}" for name, at in pair[1].cursors.items())),
]
_PARKED: "list[Column[tuple[str, ParkedCell]]]" = [
    Column("node", lambda pair: pair[0]),
    Column("key", lambda pair: wording.key(pair[1].key)),
    Column("status", lambda pair: pair[1].reason),
    Column("attempts", lambda pair: pair[1].attempts),
    Column("error", lambda pair: wording.one_line(pair[1].code, pair[1].error), is_prose=True),
]


@group.command("list")
def list_relays(
    limit: Limit = LIMIT, after: After = None, all: All = False, controller: Address = ADDRESS, json: Json = False
) -> None:
    """List relays, by name."""
    pager = answers.Pager(json, limit, all)
    with connect(controller) as client:
        pager.show(client.admin.relays(after=after, page_size=pager.size), COLUMNS, lambda r: r.name, "No relays.")


@group.command()
def show(relay: RelayName, controller: Address = ADDRESS, json: Json = False) -> None:
    """Show a relay's nodes, outputs and parked Cells."""
    with connect(controller) as client:
        answers.show(json, client.admin.describe_relay(relay), _draw)


def _draw(relay: "RelayStatus") -> None:
    nodes = relay.nodes.items()
    screen.fields(
        {
            "type": "steps" if relay.steps else "flow",
            "version": relay.version,
            "status": "paused" if relay.paused else None,
            "runs": wording.counts(relay.runs),
            "watermark": [f"{name} at {wording.moment(n.watermark_ms)}" for name, n in nodes if n.watermark_ms],
            "unconsumed": wording.counts({f"from {name}": node.unconsumed for name, node in nodes}),
            "no snapshot": [f"{name}/{key}: {why}" for name, node in nodes for key, why in node.alerts.items()],
        }
    )
    screen.section(_NODES, nodes)
    screen.section(_OUTPUTS, relay.outputs.items())
    screen.section(_PARKED, [(name, cell) for name, node in nodes for cell in node.parked])


@group.command()
def create(
    relay: RelayName,
    instance: Annotated[str, typer.Argument(metavar="INSTANCE")],
    init_values: Annotated[
        Path | None,
        flag("init-values", 'JSON: {node: {key: state}}. An unkeyed node\'s key is "".', of="relay create"),
    ] = None,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Make another instance of a relay."""
    seeds = _read_seeds(init_values) if init_values else None
    with connect(controller) as client:
        client.create_relay(relay, instance, seeds)
    answers.done(json, f"Created {instance}, an instance of {relay}.", relay=instance)


def _read_seeds(path: Path) -> dict[str, dict[str, Any]]:
    import msgspec

    try:
        with path.open("rb") as file:
            text = file.read(limits.REQUEST_BYTES + 1)
        if len(text) > limits.REQUEST_BYTES:
            raise limits.exceeded(f"{path}, so far,", len(text), limits.REQUEST_BYTES)
        return msgspec.json.decode(text, type=dict[str, dict[str, msgspec.Raw]])
    except OSError as error:
        raise TasukiError("file.unreadable", f"cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise TasukiError("file.malformed", f"{path} is not {{node: {{key: state}}}} in JSON: {error}.") from None


@group.command()
def pause(relay: RelayName, controller: Address = ADDRESS, json: Json = False) -> None:
    """Stop running its inputs and timers. It accepts input meanwhile."""
    with connect(controller) as client:
        client.admin.pause_relay(relay)
    answers.done(json, f"Paused {relay}.", relay=relay, paused=True)


@group.command()
def resume(relay: RelayName, controller: Address = ADDRESS, json: Json = False) -> None:
    """Let a paused relay go on."""
    with connect(controller) as client:
        client.admin.resume_relay(relay)
    answers.done(json, f"Resumed {relay}.", relay=relay, paused=False)


@group.command()
def compact(
    relay: RelayName,
    node: Annotated[str | None, typer.Argument(metavar="[NODE]", help="Default: all.")] = None,
    yes: Annotated[bool, yes_flag("relay compact")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Replace Cells' logs with snapshots, which ends their history."""
    with connect(controller) as client:
        found = client.admin.describe_relay(relay)
        cells = sum(each.cells for each in (found.nodes.values() if node is None else [_node(found, node)]))
        confirm(f"discard the history of {terminal.count(cells, 'Cell')} in {relay}, and keep the states", yes)
        count = client.admin.compact_relay(relay, node)
    answers.done(json, f"Compacted {terminal.count(count, 'Cell')}.", compacted=count)


def _node(relay: "RelayStatus", name: str) -> "NodeStatus":
    if name not in relay.nodes:
        raise TasukiError("node.not_found", f"the relay has no node {name!r}; it has {', '.join(relay.nodes)}.")
    return relay.nodes[name]


def _contents(*nodes: "NodeStatus") -> str:
    cells = terminal.count(sum(node.cells for node in nodes), "Cell")
    inputs = terminal.count(sum(node.backlog for node in nodes), "waiting input")
    return f"{cells}, {inputs} and {terminal.count(sum(node.dead_letters for node in nodes), 'dead letter')}"


@group.command()
def drop_node(
    relay: RelayName,
    node: NodeName,
    yes: Annotated[bool, yes_flag("relay drop-node")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Delete a node's Cells, waiting inputs and dead letters."""
    with connect(controller) as client:
        contents = _contents(_node(client.admin.describe_relay(relay), node))
        confirm(f"delete the {contents} of {relay}/{node}", yes)
        client.admin.drop_node(relay, node)
    answers.done(json, f"Dropped the data of {relay}/{node}.", relay=relay, node=node)


@group.command()
def drop_reader(
    relay: RelayName,
    output: Annotated[str, typer.Argument(metavar="OUTPUT")],
    reader: Annotated[str, typer.Argument(metavar="READER")],
    yes: Annotated[bool, yes_flag("relay drop-reader")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Forget a reader, so that the output can be trimmed past it."""
    with connect(controller) as client:
        found = client.admin.describe_relay(relay).outputs.get(output)
        if found is None or reader not in found.cursors:
            message = f"relay {relay!r} has no output {output!r} with a reader {reader!r}. See `tasuki relay show`."
            raise TasukiError("reader.not_found" if found else "output.not_found", message)
        unread = terminal.count(found.end - found.cursors[reader], "record")
        confirm(f"forget reader {reader}, which has {unread} left to read", yes)
        client.admin.drop_reader(relay, output, reader)
    answers.done(json, f"Dropped reader {reader}.", relay=relay, output=output, reader=reader)


@group.command()
def delete(
    relay: RelayName,
    yes: Annotated[bool, yes_flag("relay delete")] = False,
    controller: Address = ADDRESS,
    json: Json = False,
) -> None:
    """Delete a relay with all its data."""
    with connect(controller) as client:
        contents = _contents(*client.admin.describe_relay(relay).nodes.values())
        confirm(f"delete relay {relay} with its outputs, {contents}", yes)
        client.admin.delete_relay(relay)
    answers.done(json, f"Deleted {relay}.", relay=relay)
