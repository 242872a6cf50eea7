"""What is built from this checkout is whole, and works in an environment that has nothing else."""

import json
import re
import shutil
import subprocess
import sys
import tarfile
import tomllib
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement
from packaging.version import Version

from support.cluster import ROOT, Cluster, clean_environment, output_of
from tasuki_controller.core.keys import FORMAT_VERSION

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
STATIC = ROOT / "controller/tasuki_controller/console/static"
# The tests may reach the checkout through this variable, and the installed copy must not.
ALONE = {"PYTHONPATH": ""}
USERS_TEST = """
from flights import app

def test_it(sync_harness):
    assert sync_harness(app).call("flights", {"origin": "HND", "delay": 4})[0]["mean"] == 4
"""


def test_every_place_that_names_the_release_agrees():
    packages = [json.loads((ROOT / name).read_text()) for name in ("package.json", "package-lock.json")]
    assert {package["version"] for package in packages} == {PROJECT["version"]}
    newest = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    assert newest.startswith(PROJECT["version"] + "\n")
    assert f"Stored format: {FORMAT_VERSION}." in newest


@pytest.mark.parametrize(
    ("package", "stamp"),
    [("grpcio", r"GRPC_GENERATED_VERSION = '(.*)'"), ("protobuf", r"# Protobuf Python Version: (.*)")],
)
def test_no_allowed_version_is_older_than_the_generated_stubs_need(package, stamp):
    stubs = (ROOT / "proto/python/tasuki_proto/v1").glob("*.py")
    needed = max(Version(version) for stub in stubs for version in re.findall(stamp, stub.read_text()))
    [[floor]] = [each.specifier for each in map(Requirement, PROJECT["dependencies"]) if each.name == package]
    assert Version(floor.version) >= needed


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_wheel_built_from_the_sdist_installs_and_works(tmp_path):
    check_install(sys.executable, build_wheel(tmp_path), tmp_path)


def build_wheel(directory):
    [sdist] = SdistBuilder(str(ROOT)).build(directory=str(directory))
    with tarfile.open(sdist) as archive:
        archive.extractall(directory, filter="data")
    [wheel] = WheelBuilder(sdist.removesuffix(".tar.gz")).build(directory=str(directory), versions=["standard"])
    return wheel


def check_install(python, source, directory):
    """Install `source` into a new environment of `python`, with dependencies from pip's index, and use it there."""
    subprocess.run([python, "-m", "venv", "--without-pip", directory / "venv"], check=True)
    programs = directory / "venv/bin"
    pip = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "-q", "--no-compile"]
    subprocess.run([*pip, source], check=True, env=clean_environment(**ALONE))
    for name in "flights.py", "flights.csv":
        shutil.copy(ROOT / "examples" / name, directory)

    assert output_of(programs / "tasuki", "--version", **ALONE) == f"tasuki {PROJECT['version']}\n"
    command = [programs / "tasuki", "run", "flights.py", "--input", "flights.csv"]
    done = subprocess.run(command, cwd=directory, env=clean_environment(**ALONE), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == len((directory / "flights.csv").read_text().splitlines()) - 1
    check_console(programs / "tasuki", directory)

    subprocess.run([*pip, "pytest"], check=True, env=clean_environment(**ALONE))
    (directory / "test_flights.py").write_text(USERS_TEST)
    assert "1 passed" in output_of(programs / "pytest", "-q", "test_flights.py", cwd=directory, **ALONE)


def check_console(tasuki, directory):
    with closing(Cluster(directory)) as cluster:
        flags = "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"
        dev = cluster.spawn("dev", directory / "flights.py", *flags, program=[tasuki], **ALONE)
        try:
            url = dev.wait_for_log(r"the console is at (\S+)")[1]
            dev.wait_for_log("is attached")
            for file in filter(Path.is_file, STATIC.rglob("*")):
                name = file.relative_to(STATIC).as_posix()
                assert fetch(url if name == "index.html" else f"{url}console/{name}") == file.read_bytes()
            assert json.loads(fetch(f"{url}v1/relays/flights/call", {"origin": "HND", "delay": 4}))[0]["mean"] == 4
            assert json.loads(fetch(f"{url}v1/rpc/GetStatus", {}))["hosts"] == 1
            assert b"delays" in fetch(f"{url}v1/rpc/DescribeRelay", {"relay": "flights"})
            assert b"tasuki_" in fetch(f"{url}metrics")
        finally:
            # A kill would leave its host running.
            dev.terminate()
            dev.wait()


def fetch(url, body=None):
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read()
