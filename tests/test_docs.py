"""Runs the examples in the docs, page by page and in order, against a real controller.

A block that starts with `# name.ext` or `// name.ts` is saved as that file. Any other `python` or `ts` block is run,
and every `ts` block is type-checked. In an `sh` block, the lines that call `tasuki`, `npx tasuki-host`, `npx tsx`,
`curl` or `pytest` are run, and hosts are left running. A `text` block right after is what was printed.
"""

import re
import shlex
import subprocess
import sys

import pytest

from support import typescript
from support.cluster import ROOT, clean_environment, output_of

BLOCK = re.compile(r"^```(python|ts|sh|csv)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
OF_TYPESCRIPT = [typescript.needs_node, pytest.mark.slow]
PAGES = [
    pytest.param(page, id=page.name, marks=OF_TYPESCRIPT if "```ts\n" in page.read_text() else [])
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if re.search(r"^```python|^```ts$|^tasuki ", page.read_text(), re.MULTILINE)
]


def run_commands(cluster, script, directory):
    printed = ""
    for line in script.splitlines():
        match shlex.split(line, comments=True):
            case ["tasuki", "host", app, *flags]:
                cluster.start_host(directory / app, *(flag for flag in flags if flag != "&"))
            case ["npx", "tasuki-host", app, *flags]:
                typescript.start_host(cluster, directory / app, *(flag for flag in flags if flag != "&"))
            case ["npx", "tsx", name]:
                printed += run_script(cluster, directory / name)
            case ["tasuki", command, *arguments] if command != "controller":
                done = cluster.run(command, *arguments, cwd=directory)
                assert done.returncode == 0, f"{line}\n{done.stderr}"
                printed += done.stdout
            case ["pytest", *arguments]:
                command = [sys.executable, "-m", "pytest", "-p", "tasuki_testkit.pytest_plugin", *arguments]
                done = subprocess.run(command, cwd=directory, capture_output=True, text=True)
                assert done.returncode == 0, done.stdout
            case ["curl", *_]:
                printed += run_curl(cluster, line)
    return printed


def run_curl(cluster, line):
    assert "localhost:7412/" in line
    address = cluster.controller.wait_for_log(r"serving HTTP at http://(\S+)")[1]
    command = ["bash", "-c", line.replace("localhost:7412", address)]
    done = subprocess.run(command, env=clean_environment(no_proxy="*"), capture_output=True, text=True, check=True)
    return done.stdout.rstrip("\n") + "\n"


def run_script(cluster, script):
    if script.suffix == ".ts":
        return typescript.run(script, cluster.address)
    return output_of(sys.executable, script, cwd=script.parent, TASUKI_CONTROLLER=cluster.address)


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run_and_print_what_the_page_says(page, cluster, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    cluster.start_controller("--http", "127.0.0.1:0")
    typescript.make_project(tmp_path)
    for index, (language, code, expected) in enumerate(BLOCK.findall(page.read_text())):
        if name := re.match(r"(?:#|//) ([\w-]+\.\w+)\n", code):
            if (tmp_path / name[1]).suffix == ".ts" and (tmp_path / name[1]).exists():
                typescript.check_types(tmp_path)
            (tmp_path / name[1]).write_text(code[name.end() :])
            continue
        if language == "sh":
            printed = run_commands(cluster, code, tmp_path)
        else:
            script = tmp_path / (f"example-{index}.ts" if language == "ts" else "example.py")
            script.write_text(code)
            printed = run_script(cluster, script)
        if expected:
            assert printed == expected, code
    if any(tmp_path.glob("*.ts")):
        typescript.check_types(tmp_path)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), ROOT / "benchmarks/README.md", *(ROOT / "docs").glob("*.md")]:
        prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name} links to {path}"
            assert not anchor or anchor in anchors_of(target), f"{page.name} links to {path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
