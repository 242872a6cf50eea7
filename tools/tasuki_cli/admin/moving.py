"""`tasuki cluster import` and `renew`, which work on the database and need no controller."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from tasuki_cli.admin import answers
from tasuki_cli.admin.options import Json
from tasuki_cli.flags import flag


def import_directory(
    data: Annotated[Path, flag("data", "The data directory of a controller that is stopped.", metavar="DIR")],
    log: Annotated[str, flag("log", "A PostgreSQL database that has no cluster yet.", metavar="URL")],
    shards: Annotated[int | None, flag("shards", "How many, for ever. Default: 1.", min=1, metavar="N")] = None,
    json: Json = False,
) -> None:
    """Make a new cluster from a data directory. Needs no controller, and may be run again if it is cut short."""
    import asyncio

    from tasuki_controller import joining

    # First, since it says what to install if the next import would fail.
    joining.check(log, shards, None)
    from tasuki_controller.moving import importing

    made = asyncio.run(importing.run(data, log, shards))
    message = (
        f"{data} is now part of cluster {made.cluster_id}, with --shards {made.shards}. "
        f"Start `tasuki controller` with this --data and --log. The store as it was is kept in {made.kept}."
    )
    answers.done(json, message, **asdict(made))


def renew(
    log: Annotated[str, flag("log", "The PostgreSQL database that was restored.", metavar="URL")], json: Json = False
) -> None:
    """Give a cluster a new identity, after its database was restored. Do it before any controller starts."""
    import asyncio

    from tasuki_controller import joining

    joining.check(log, None, None)
    from tasuki_controller.cluster.renewal import renew_cluster

    id = asyncio.run(renew_cluster(log))
    message = f"The cluster is now {id}, and new work gets new idempotency keys. Start its controllers."
    answers.done(json, message, cluster_id=id)
