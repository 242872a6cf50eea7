"""A sender that is faster than its stage is made to wait."""

from collections import Counter

import psutil
import pytest

from support.cluster import wait_until
from support.jobs import in_background
from tasuki import SyncClient
from tasuki_proto.limits import MIB

INPUTS = 100_000
PADDING = "x" * 2000


@pytest.mark.slow
def test_a_flood_on_one_key_takes_bounded_memory_loses_nothing_and_starves_nobody(jobs, cluster):
    host = jobs.start()
    processes = [psutil.Process(process.pid) for process in (cluster.controller, host)]
    before = [process.memory_info().rss for process in processes]
    taken = Counter()

    def flood():
        for n in range(INPUTS):
            key = "hot" if n % 10 else f"cold{n % 1000}"
            taken[key] += 1
            yield {"key": key, "padding": PADDING}

    with SyncClient(cluster.address) as flooder:
        sent = in_background(flooder.send_many, "slow", flood())
        wait_until(lambda: (jobs.client.state("slow", "jobs", "hot") or {}).get("total", 0) >= 100)
        for n in range(20):
            jobs.client.call("slow", {"key": f"other{n}"})

        assert sum(list(taken.values())) < INPUTS / 4
        for process, start in zip(processes, before, strict=True):
            assert process.memory_info().rss - start < 128 * MIB
        jobs.open()
        sent.result(90)
    assert jobs.totals("slow") == dict(taken) | {f"other{n}": 1 for n in range(20)}
