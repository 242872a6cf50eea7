"""`tasuki cluster`."""

import typer

from tasuki_cli.admin import moving

group = typer.Typer(name="cluster", help="Work on a cluster of controllers.")
group.command("import")(moving.import_directory)
