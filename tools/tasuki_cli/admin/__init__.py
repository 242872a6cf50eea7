"""The operators' commands, a group to a module. Nothing here imports the SDK or rich until a command runs."""

import typer

from tasuki_cli.admin import backups, cell, cluster, dead, hosts, letters, overview, relay, saga, schedule, task, token


def add_commands(cli: typer.Typer) -> None:
    cli.command()(overview.status)
    cli.command()(overview.why)
    cli.command()(backups.backup)
    cli.command()(backups.restore)
    for module in relay, cell, dead, saga, task, schedule, hosts, cluster, letters, token:
        cli.add_typer(module.group, no_args_is_help=True)
