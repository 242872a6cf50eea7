"""The map in docs/architecture.md must show the code as it is."""

import re

from support.cluster import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text()
CORE = ROOT / "controller/tasuki_controller/core"


def named(start, end):
    """The modules that one part of the page names."""
    return set(re.findall(r"`([a-z_]+)`", PAGE.partition(start)[2].partition(end)[0]))


def modules(directory):
    return {path.stem for path in directory.glob("*.py")} - {"__init__"}


def test_the_map_has_every_module_of_the_core_and_no_other():
    assert named("## The core", "### Sagas") == modules(CORE)
    assert named("### Sagas", "### Tasks") == modules(CORE / "runs")
    assert named("### Tasks", "## Around the core") == modules(CORE / "tasks")


def test_the_modules_on_the_way_of_an_input_exist():
    packages = CORE, CORE.parent, CORE.parent / "gateway", ROOT / "host/python/tasuki_host"
    found = set().union(*map(modules, [*packages, ROOT / "sdk/python/tasuki/client"]))
    assert named("| Step |", "A `call`") - found == {"def"}
