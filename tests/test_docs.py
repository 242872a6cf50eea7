"""Runs the examples in the docs, page by page and in order, against a real controller.

A block that starts with `# name.ext` is saved as that file. Any other Python block is run. In an `sh` block, the
lines that call `tasuki`, `curl` or `pytest` are run, and `tasuki host` is left running. A `text` block right after is
what was printed.
"""

import re
import shlex
import subprocess
import sys

import pytest

from support.cluster import ROOT, clean_environment

BLOCK = re.compile(r"^```(python|sh|csv)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if re.search(r"^```python|^tasuki ", page.read_text(), re.MULTILINE)
]


def run_commands(cluster, script, directory):
    printed = ""
    for line in script.splitlines():
        match shlex.split(line, comments=True):
            case ["tasuki", "host", app, *flags]:
                cluster.start_host(directory / app, *(flag for flag in flags if flag != "&"))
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


def run_python(cluster, code, directory):
    script = directory / "example.py"
    script.write_text(code)
    environment = clean_environment(TASUKI_CONTROLLER=cluster.address)
    done = subprocess.run([sys.executable, script], cwd=directory, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), code
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run_and_print_what_the_page_says(page, cluster, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    cluster.start_controller("--http", "127.0.0.1:0")
    for language, code, expected in BLOCK.findall(page.read_text()):
        if name := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / name[1]).write_text(code[name.end() :])
            continue
        printed = (run_commands if language == "sh" else run_python)(cluster, code, tmp_path)
        if expected:
            assert printed == expected, code


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "benchmarks/README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}


def test_every_error_code_is_explained():
    sources = [path for top in ("controller", "host", "proto", "sdk", "tools") for path in (ROOT / top).rglob("*.py")]
    families = (
        "app|call|cell|client|clock|controller|ctx|file|handler|host|input|limit|listen|output|protocol|relay|request"
    )
    families += "|access|token|target|task|conversation|schedule"
    pattern = rf'"((?:{families}|run|schema|session|source|state|storage|timer|topology|value|wait|window)\.[a-z_]+)"'
    raised = {code for path in sources for code in re.findall(pattern, path.read_text())}
    explained = set(re.findall(r"`(\w+\.\w+)`", (ROOT / "docs/errors.md").read_text()))
    assert raised - explained == set()
