"""The commands that serve the conformance app with Tasuki's own hosts."""

import json
import shlex
import subprocess
from pathlib import Path

import pytest

from support import typescript
from support.cluster import ROOT, TASUKI

APPS = Path(__file__).parent / "apps"


def python(_):
    return [*TASUKI, "host", APPS / "app.py"]


def compiled_typescript(directory):
    """The cases start several hosts, and each would otherwise compile the source again."""
    (directory / "node_modules").symlink_to(ROOT / "node_modules")
    package = {"name": "tasuki", "type": "module", "exports": "./sdk/typescript/index.js"}
    (directory / "package.json").write_text(json.dumps(package))
    options = {"noCheck": True, "outDir": "."}
    sources = [str(ROOT / "host/typescript"), str(APPS / "app.ts")]
    settings = {"extends": str(ROOT / "tsconfig.json"), "compilerOptions": options, "include": sources}
    (directory / "tsconfig.json").write_text(json.dumps(settings))
    subprocess.run([ROOT / "node_modules/.bin/tsc"], cwd=directory, check=True)
    return ["node", directory / "host/typescript/main.js", directory / "tests/conformance/apps/app.js"]


# Each is given a directory of its own, and gives the command.
OWN = {"python": python, "typescript": compiled_typescript}


def parameter(name):
    """For the name of one of those, or any other command."""
    marks = [typescript.needs_node] if name == "typescript" else []
    return pytest.param(name, id=name if name in OWN else "host", marks=marks)


def command(name, directory):
    return OWN[name](directory) if name in OWN else shlex.split(name)
