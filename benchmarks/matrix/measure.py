"""Measures some cells of one section, on the code that PYTHONPATH names, and prints a JSON line for each."""

import asyncio
import gc
import json
import sys
import tempfile
import traceback
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import uvloop

import tasuki
from harness import GRACE_SECONDS, Metrics, cancel_on_sigterm, expect
from matrix.features import Row
from matrix.interfaces import INTERFACES, Interface
from matrix.rig import Rig
from matrix.rows import CALLS, LARGE_SECTIONS, SECTIONS


async def measure(via: Interface, row: Row) -> Metrics:
    values, via.in_flight = row.values(via), row.in_flight
    # Or the collector's walks over the matrix's own data would be charged to the client.
    gc.freeze()
    via.rig.spent.clear()
    async with asyncio.timeout(GRACE_SECONDS):
        await row.feature(via, row, values)
    seconds = via.rig.spent.pop("wall")
    by_role = {role: round(1e6 * used / len(values), 2) for role, used in via.rig.spent.items()}
    return {
        "ops": len(values),
        "ops_per_s": round(len(values) / seconds, 2),
        "cpu_us_per_op": round(sum(by_role.values()), 2),
        "cpu_us_by_role": by_role,
    }


async def main(tree: Path, section: str, cells: list[tuple[str, str]]) -> None:
    expect(f"tasuki is imported from {tree}", Path(tasuki.__file__).is_relative_to(tree), True)
    cancel_on_sigterm()
    rows = {row.label: row for row in (SECTIONS | LARGE_SECTIONS)[section]}
    async with AsyncExitStack() as stack:
        rig = Rig(tree, Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="matrix-"))), stack)
        await rig.start()
        opened = {name: INTERFACES[name](rig) for name in dict.fromkeys(name for _, name in cells)}
        for via in opened.values():
            await measure(via, replace(CALLS, count=500))
        for label, name in cells:
            try:
                metrics = await measure(opened[name], rows[label])
            except Exception:
                metrics = {"error": traceback.format_exc()}
            print(json.dumps({"section": section, "row": label, "interface": name, **metrics}), flush=True)


if __name__ == "__main__":
    uvloop.run(main(Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])))
