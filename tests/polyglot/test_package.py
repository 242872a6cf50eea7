"""The tarball of `npm pack` is enough, with only the dependencies that it declares."""

import json
import os
import shutil

import pytest

from support import typescript
from support.cluster import ROOT, output_of

pytestmark = typescript.needs_node

APP = """
import { app, flow, tasklet } from "tasuki";
import { z } from "zod";

const double = tasklet({ name: "double", input: z.bigint(), run: (n, _, ctx) => ctx.emit(2n * n) });
export default app(flow("double", double));
"""
SCRIPT = """
import { Client } from "tasuki";
import { Host } from "tasuki/host";

console.log(typeof Host, await new Client().call("double", 2n ** 53n + 1n));
"""
MISTYPED = """
import { Client } from "tasuki";

// @ts-expect-error
new Client({ connectSeconds: "10" });
"""


def install_into(project):
    """As `npm install` would, but with links to the repository's packages, so that it needs no registry."""
    [packed] = json.loads(output_of("npm", "pack", "--json", "--silent", "--pack-destination", project, cwd=ROOT))
    modules = project / "node_modules"
    shutil.unpack_archive(project / packed["filename"], modules, filter="data")
    package = (modules / "package").rename(modules / "tasuki")
    manifest = json.loads((package / "package.json").read_text())
    for name in *manifest["dependencies"], *manifest["peerDependencies"], "zod", "@types/node":
        (modules / name).parent.mkdir(exist_ok=True)
        os.symlink(ROOT / "node_modules" / name, modules / name)
    return package / manifest["bin"]["tasuki-host"]


@pytest.mark.slow
def test_it_works_from_typescript_and_javascript(cluster, tmp_path):
    command = install_into(tmp_path)
    options = {"strict": True, "module": "nodenext", "target": "es2023", "types": ["node"]}
    files = {
        "package.json": '{"type": "module"}',
        "tsconfig.json": json.dumps({"compilerOptions": options, "include": ["*.ts"]}),
        "app.ts": APP,
        "mistyped.ts": MISTYPED,
        "script.ts": SCRIPT,
        "script.js": SCRIPT,
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    typescript.check_types(tmp_path)

    cluster.start_controller()
    # Otherwise tsx takes the repository's, in which "tasuki" is the source.
    variables = {"TASUKI_CONTROLLER": cluster.address, "TSX_TSCONFIG_PATH": str(tmp_path / "tsconfig.json")}
    cluster.spawn(tmp_path / "app.ts", program=["node", command], **variables).wait_for_log("is attached")
    printed = output_of("node", "script.js", cwd=tmp_path, TASUKI_CONTROLLER=cluster.address)
    assert printed == "function [ 18014398509481986n ]\n"
