"""Makes the data directory of the current format, and the record of what it holds. Run it with `make format-sample`."""

import asyncio
import logging
import shutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import ModuleType

import msgspec
import rocksdict

from formats import inventory
from formats.stage import harness_on, to_json
from tasuki_controller.core.keys import FORMAT_VERSION
from tasuki_controller.recovery import SHARD

PACKAGE = f"formats.v{FORMAT_VERSION}"
HOME = Path(__file__).parent / f"v{FORMAT_VERSION}"


def import_app():
    """Under a bare file name, because tracebacks are stored."""
    app = sys.modules[f"{PACKAGE}.app"] = ModuleType(f"{PACKAGE}.app")
    exec(compile((HOME / "app.py").read_text("utf-8"), "app.py", "exec"), vars(app))
    return app


def rewrite_tables(directory):
    """Into one SST file that does not name this machine. rocksdict can set `db_host_id` only from a file."""
    for path in directory.glob("OPTIONS-*"):
        path.write_text(path.read_text().replace("db_host_id=__hostname__", "db_host_id="))
    options, families = rocksdict.Options.load_latest(str(directory))
    database, compaction = rocksdict.Rdict(str(directory), options, families), rocksdict.CompactOptions()
    compaction.set_bottommost_level_compaction(rocksdict.BottommostLevelCompaction.force())
    database.compact_range(None, None, compaction)
    database.close()


def write_json(path, data):
    path.write_bytes(msgspec.json.format(to_json(data), indent=1) + b"\n")


async def make(live, made):
    app = import_app()
    story, outside = import_module(f"{PACKAGE}.story"), app.Outside()
    async with harness_on(live, app.build(outside), story.START) as h:
        await story.fill_tables(h, outside)
    rewrite_tables(live / SHARD)
    # With so small a window, a short queue spills.
    async with harness_on(live, app.build(outside), h.now, window_inputs=32) as h:
        await story.fill_log(h, outside)
        # While it is open, as closing would empty the write-ahead log.
        shutil.copytree(live, made / "data", ignore=shutil.ignore_patterns("LOG*", "LOCK", "lock"))
        reads, resumed = await story.read(h), app.Outside()
        await story.finish(h, resumed)
    keys = {purpose: outside.keys[purpose] | resumed.keys[purpose] for purpose in resumed.keys}
    write_json(made / "expected.json", {"reads": reads, "keys": keys})
    write_json(made / "layout.json", inventory.layout())


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as live, tempfile.TemporaryDirectory() as made:
        asyncio.run(make(Path(live), Path(made)))
        shutil.rmtree(HOME / "data", ignore_errors=True)
        for path in Path(made).iterdir():
            shutil.move(path, HOME / path.name)
