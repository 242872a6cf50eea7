"""TypeScript hosts and scripts as real processes, run from their source so that no build can be stale."""

import shutil

import pytest

from support.cluster import ROOT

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
