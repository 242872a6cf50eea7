import pytest

from chaos import plan
from chaos.history import ACKNOWLEDGED
from chaos.run import Run
from chaos.workloads import WORKLOADS
from support.postgres import needs_postgres


@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_nothing_is_lost_doubled_reordered_or_stuck_through_every_kind_of_fault(tmp_path):
    report = await Run(tmp_path, seed=1, seconds=12).run()
    assert report.anomalies == [], f"the logs, history and data are in {tmp_path}"
    assert {kind for kind, _ in report.faults} == set(plan.KINDS)
    assert all(report.faults[kind, role] for kind in plan.PROCESS_FAULTS for role in plan.VICTIMS)
    assert report.overlapping
    assert all(report.ops[workload.NAME, ACKNOWLEDGED] for workload in WORKLOADS)


@needs_postgres
@pytest.mark.slow
@pytest.mark.timeout(300)
async def test_nor_across_the_shards_of_a_cluster(tmp_path):
    report = await Run(tmp_path, seed=1, seconds=25, shards=3).run()
    assert report.anomalies == [], f"the logs, history and data are in {tmp_path}"
    assert {kind for kind, _ in report.faults} == set(plan.CLUSTER_KINDS)
    assert report.faults["kill", "database"]
    assert all(report.ops[workload.NAME, ACKNOWLEDGED] for workload in WORKLOADS)


def test_a_seed_fixes_the_faults():
    assert plan.faults_of(5, 1, 30) == plan.faults_of(5, 1, 30)
    assert plan.faults_of(6, 1, 30) != plan.faults_of(5, 1, 30) != plan.faults_of(5, 2, 30)
