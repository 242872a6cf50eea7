"""Runs the conformance suite. Its cases share processes, so each host's go together, to one worker."""

import subprocess
import sys

import pytest

from conformance import hosts
from support.cluster import ROOT


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", list(map(hosts.parameter, hosts.OWN)))
@pytest.mark.parametrize("cases", ["not slow", pytest.param("slow", marks=pytest.mark.slow)], ids=["quick", "heavy"])
def test_a_host_conforms(name, cases, tmp_path):
    options = "-q", "--maxfail=3", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/cases", f"--host={name}"
    suite = [sys.executable, "-m", "pytest", ROOT / "tests/conformance", *options, "-m", cases]
    ran = subprocess.run(suite, capture_output=True, text=True)
    if ran.returncode or "skipped" in ran.stdout:
        pytest.fail(ran.stdout + ran.stderr, pytrace=False)
