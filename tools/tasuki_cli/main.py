"""The commands and their flags."""

import atexit
import errno
import gc
import io
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tasuki_cli import admin, credentials, terminal
from tasuki_cli.flags import ADDRESS, Address, RelayName, flag
from tasuki_cli.logs import LogFormat, LogLevel
from tasuki_proto.errors import TasukiError

cli = typer.Typer(
    help="Tasuki, a durable runtime for keyed streams, sagas and tasks.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

AppName = Annotated[
    str, typer.Argument(metavar="APP", help="file.py or a module, with an optional :name (default app).")
]
Again = Annotated[bool, flag("again", "Send the whole file even if it was loaded before.")]
Nulls = Annotated[list[str] | None, flag("null", "A further spelling of an absent value. May be repeated.")]
Encoding = Annotated[str, flag("encoding", "The file's text encoding.")]
Format = Annotated[str | None, flag("format", "jsonl, json, csv or tsv. Default: from the name and content.")]
Delimiter = Annotated[str | None, flag("delimiter", "One character, or 'tab'.")]
Decimal = Annotated[str | None, flag("decimal", "The decimal mark: '.' or ','.")]
DateOrder = Annotated[str | None, flag("date-order", "dmy, mdy or ymd.")]
LogAs = Annotated[LogFormat, flag("log-format", "How to write the log, which goes to stderr.")]
LogFrom = Annotated[LogLevel, flag("log-level", "The lowest level to log.")]

ENCODING = "utf-8-sig"
# A client's variables may be set where a controller runs, and are not meant for it.
_to_peers = partial(flag, of="controller", metavar="FILE")


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"tasuki {version('tasuki')}")
        raise typer.Exit


@cli.callback()
def _before_any_command(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@cli.command()
def run(
    app: AppName,
    input: Annotated[str, flag("input", "JSON Lines, a JSON array, CSV or TSV; - is stdin.", metavar="FILE")],
    relay: Annotated[str | None, flag("relay", "Which relay, if the app has several.")] = None,
    output: Annotated[str | None, flag("output", "Print only this output.")] = None,
    data: Annotated[Path | None, flag("data", "Keep state here, for the next run.", metavar="DIR")] = None,
    keep_going: Annotated[bool, flag("keep-going", "Do not stop at the first dead letter.")] = False,
    final: Annotated[bool, flag("final", "With --data: end event time, which closes every open window.")] = False,
    again: Again = False,
    null: Nulls = None,
    encoding: Encoding = ENCODING,
    format: Format = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
    log_format: LogAs = LogFormat.text,
    log_level: LogFrom = LogLevel.warning,
) -> None:
    """Run a file through an app, with no server to start. Outputs go to stdout as JSON Lines."""
    from tasuki_cli import embedded
    from tasuki_cli.files import ReadOptions
    from tasuki_cli.loads import File

    terminal.log_to_stderr(log_level.upper(), log_format)
    file = File(input, ReadOptions(tuple(null or ()), encoding, format, delimiter, decimal, date_order), again)
    raise typer.Exit(embedded.run(app, file, relay, output, data, keep_going=keep_going, final=final))


@cli.command()
def dev(
    app: AppName,
    data: Annotated[Path | None, flag("data", "Keep state here. Default: until this ends.", metavar="DIR")] = None,
    listen: Annotated[str, flag("listen", "A loopback address. Port 0 picks a free one.", metavar="ADDR")] = ADDRESS,
    http: Annotated[str, flag("http", "The same for the console, or off.", metavar="ADDR")] = "127.0.0.1:7412",
    grace_seconds: Annotated[float, flag("grace-seconds", "How long handlers may finish at a reload.", min=0)] = 1,
) -> None:
    """Run a controller, its console and a host, and reload the host when the code is edited."""
    from tasuki_cli import developing

    developing.serve(app, data, listen, None if http == "off" else http, grace_seconds)


@cli.command()
def controller(
    data: Annotated[Path, flag("data", "Where everything is stored.", metavar="DIR")],
    listen: Annotated[str, flag("listen", "Beyond loopback, it needs TLS and tokens.", metavar="ADDR")] = ADDRESS,
    http: Annotated[str, flag("http", "The same for HTTP, or off.", metavar="ADDR")] = "127.0.0.1:7412",
    tokens: Annotated[Path | None, flag("tokens", "Require a token of `tasuki token create`.", metavar="FILE")] = None,
    tls_cert: Annotated[Path | None, flag("tls-cert", "Serve TLS with this PEM chain.", metavar="FILE")] = None,
    tls_key: Annotated[Path | None, flag("tls-key", "Its private key.", metavar="FILE")] = None,
    client_ca: Annotated[Path | None, flag("client-ca", "Require a certificate from this CA.", metavar="FILE")] = None,
    log: Annotated[str | None, flag("log", "Join the cluster in this PostgreSQL database.", metavar="URL")] = None,
    shards: Annotated[int | None, flag("shards", "How many a new cluster has. Default: 1.", min=1)] = None,
    advertise: Annotated[str | None, flag("advertise", "Where others reach this one.", metavar="ADDR")] = None,
    ca: Annotated[Path | None, _to_peers("ca", "The CA of the other controllers. Default: --tls-cert.")] = None,
    client_cert: Annotated[Path | None, _to_peers("client-cert", "What to show them. Default: --tls-cert.")] = None,
    client_key: Annotated[Path | None, _to_peers("client-key", "Its private key.")] = None,
    lease_seconds: Annotated[float, flag("lease-seconds", "Cut off a frozen host after this long.", min=0.6)] = 6,
    poll_ms: Annotated[float, flag("poll-ms", "Stay awake this long for a prompt peer.", min=0, max=10)] = 1,
    mailbox_capacity: Annotated[int, flag("mailbox-capacity", "For tasklets that set none.", min=1, max=2**20)] = 1024,
    log_format: LogAs = LogFormat.text,
    log_level: LogFrom = LogLevel.info,
) -> None:
    """Start the controller."""
    from tasuki_cli import controlling
    from tasuki_controller.access.settings import Access
    from tasuki_controller.core.tuning import Tuning

    terminal.log_to_stderr(log_level.upper(), log_format)
    access = Access(tokens, tls_cert, tls_key, client_ca, ca, client_cert, client_key)
    controlling.serve(
        data,
        listen,
        access,
        http=None if http == "off" else http,
        lease_seconds=lease_seconds,
        poll_seconds=poll_ms / 1000,
        tuning=Tuning(mailbox_capacity=mailbox_capacity),
        log=log,
        shards=shards,
        advertise=advertise,
    )


@cli.command()
def host(
    app: AppName,
    controller: Address = ADDRESS,
    processes: Annotated[int, flag("processes", "How many host processes to keep running.", min=1)] = 1,
    name: Annotated[str, flag("name", "Shown in messages. Default: the machine's name and process id.")] = "",
    grace_seconds: Annotated[float, flag("grace-seconds", "How long inputs may finish after SIGTERM.", min=0)] = 10,
    threads: Annotated[int, flag("threads", "The most threads for each `def` tasklet, and for phases.", min=1)] = 512,
    max_hung: Annotated[int, flag("max-hung", "Restart when this many timed-out attempts hold threads.", min=1)] = 64,
    cache_mib: Annotated[int, flag("cache-mib", "Memory for Cells' states; the coldest are unloaded.", min=0)] = 512,
    max_tasks: Annotated[int, flag("max-tasks", "The most tasks of one kind to run at once.", min=1)] = 4096,
    log_format: LogAs = LogFormat.text,
    log_level: LogFrom = LogLevel.info,
) -> None:
    """Run an app's code for a controller."""
    from tasuki_cli import hosting
    from tasuki_host import HostOptions

    terminal.log_to_stderr(log_level.upper(), log_format)
    if processes > 1:
        raise typer.Exit(hosting.supervise(processes))
    hosting.serve(app, controller, HostOptions(name, grace_seconds, threads, max_hung, cache_mib, max_tasks))


@cli.command()
def send(
    relay: RelayName,
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines, a JSON array, CSV or TSV; - is stdin.")],
    controller: Address = ADDRESS,
    again: Again = False,
    null: Nulls = None,
    encoding: Encoding = ENCODING,
    format: Format = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    date_order: DateOrder = None,
) -> None:
    """Send a file to a relay. Sending it again resumes where it stopped."""
    from tasuki_cli import exchange
    from tasuki_cli.files import ReadOptions
    from tasuki_cli.loads import File

    options = ReadOptions(tuple(null or ()), encoding, format, delimiter, decimal, date_order)
    exchange.send(controller, relay, File(file, options, again))


@cli.command(context_settings={"ignore_unknown_options": True})
def call(
    relay: RelayName,
    value: Annotated[str, typer.Argument(metavar="JSON")],
    controller: Address = ADDRESS,
    output: Annotated[str, flag("output", "The output that answers.")] = "out",
    id: Annotated[str | None, flag("id", "Repeating an id gets the first answer.")] = None,
    timeout: Annotated[float, flag("timeout", "Seconds to wait.")] = 30,
) -> None:
    """Send one input and print the values that it causes, as JSON Lines."""
    from tasuki_cli import exchange

    exchange.call(controller, relay, value, output, id, timeout)


@cli.command()
def read(
    relay: RelayName,
    output: Annotated[str, typer.Argument(metavar="[OUTPUT]")] = "out",
    controller: Address = ADDRESS,
    follow: Annotated[bool, flag("follow", "Wait for more.")] = False,
    start: Annotated[int | None, flag("start", "The first offset.", min=0)] = None,
    reader: Annotated[str, flag("reader", "Resume from this reader's cursor, and move it.")] = "",
    records: Annotated[bool, flag("records", "Print each value with its offset and key.")] = False,
) -> None:
    """Print an output's values as JSON Lines."""
    from tasuki_cli import exchange

    exchange.read(controller, (relay, output, reader), start, follow=follow, whole_records=records)


admin.add_commands(cli)
credentials.add_flags(cli)


def main() -> None:
    # With the default, collections take a fifth of the time that a command spends on its imports.
    gc.set_threshold(100_000)
    # Or the interpreter would walk every imported object as it exits.
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        # A key may have characters that the locale lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="tasuki")
    except TasukiError as error:
        terminal.say(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        terminal.say(f"error: cannot write {error.filename or 'the output'}: {error.strerror}.")
        # Or the interpreter would try again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        sys.exit(1)
