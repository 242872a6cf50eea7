"""Attempts and commits at nearly their limit, with real processes."""

import re
import sys
from pathlib import Path

import pytest

from support.cluster import ROOT, wait_until
from tasuki import SyncClient
from tasuki_proto import limits
from tasuki_proto.limits import MIB

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(300),
    pytest.mark.skipif(sys.platform != "linux", reason="it reads the processes' memory from /proc"),
]

APP = ROOT / "tests/support/bulk_app.py"
MOST = limits.ATTEMPT_BYTES // (10 * MIB)


def memory(process, kind):
    return int(re.search(rf"{kind}:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


@pytest.fixture
def client(cluster):
    with cluster.holding_its_port():
        cluster.start_controller()
        cluster.host = cluster.start_host(APP)
        with SyncClient(cluster.address) as client:
            yield client


def test_the_largest_attempt_takes_a_few_times_its_size_and_a_larger_one_is_refused(cluster, client):
    client.send_many("emits", [MOST + 1, MOST])
    client.drain("emits")
    assert memory(cluster.controller, "VmHWM") < 4 * limits.ATTEMPT_BYTES
    assert [int(record.value[:4]) for record in client.read("emits")] == [*range(MOST)]
    assert [(letter.input, letter.code) for letter in client.dead_letters("emits")] == [(MOST + 1, "limit.exceeded")]


def test_an_attempt_may_have_the_most_items_and_an_endless_one_is_stopped(client):
    client.send_many("counts", [10**12, limits.ATTEMPT_ITEMS])
    client.drain("counts")
    assert [(letter.input, letter.code) for letter in client.dead_letters("counts")] == [(10**12, "limit.exceeded")]
    assert client.admin.describe_relay("counts").nodes["counts"].unconsumed == limits.ATTEMPT_ITEMS


def test_the_largest_changes_and_entries_outlast_a_crash(cluster, client):
    client.call("records", MOST)
    assert client.execute("appends", MOST, conversation="talk").status == "completed"
    cluster.controller.kill9()
    cluster.start_controller()
    assert [int(entry.data[:4]) for entry in client.entries("talk")] == [*range(MOST)]
    assert client.state("records", "records", None) == {"numbers": [*range(MOST)]}


@pytest.mark.parametrize("victim", ["host", "controller"])
def test_a_kill_while_the_parts_are_coming_loses_and_doubles_nothing(cluster, client, victim):
    before = memory(cluster.controller, "VmRSS")
    client.send("chain", MOST)
    wait_until(lambda: memory(cluster.controller, "VmHWM") > before + 100 * MIB, 120)
    getattr(cluster, victim).kill9()
    cluster.start_host(APP) if victim == "host" else cluster.start_controller()
    client.drain("chain")
    assert [record.value for record in client.read("chain")] == [*range(MOST)]
