"""TypeScript hosts and scripts as real processes, run from their source so that no build can be stale."""

import json
import shutil

import pytest

from support.cluster import ROOT, output_of

_LOADER = ROOT / "node_modules/tsx/dist/loader.mjs"

NODE = ["node", "--import", _LOADER.as_uri()]
HOST = [*NODE, str(ROOT / "host/typescript/main.ts")]
# Its `paths` make "tasuki" mean the source.
ENVIRONMENT = {"TSX_TSCONFIG_PATH": str(ROOT / "tsconfig.json")}

HAS_NODE = bool(shutil.which("node")) and _LOADER.exists()
needs_node = pytest.mark.skipif(not HAS_NODE, reason="needs Node 20 or later, and `npm ci`")


def start_host(cluster, app, *flags, address=None, wait=True, **environment):
    """As `Cluster.start_host`."""
    arguments = app, "--controller", address or cluster.address, *flags
    host = cluster.spawn(*arguments, program=HOST, **ENVIRONMENT | environment)
    if wait:
        host.wait_for_log("is attached")
    return host


def run(script, address, *arguments, **environment):
    """What a script prints, with this controller."""
    return output_of(
        *NODE, script, *arguments, cwd=script.parent, TASUKI_CONTROLLER=address, **ENVIRONMENT | environment
    )


def make_project(directory):
    """Lets the TypeScript files in a directory import what the repository's can."""
    (directory / "node_modules").symlink_to(ROOT / "node_modules")
    (directory / "package.json").write_text('{"type": "module"}')
    settings = {"extends": str(ROOT / "tsconfig.json"), "compilerOptions": {"rootDir": "/"}, "include": ["*.ts"]}
    (directory / "tsconfig.json").write_text(json.dumps(settings))


def check_types(directory):
    output_of(ROOT / "node_modules/.bin/tsc", "--noEmit", cwd=directory)
