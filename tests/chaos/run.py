"""One run: rounds of faults, each followed by a lull in which all earlier work must finish, and then the checks."""

import asyncio
import itertools
import json
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field

from chaos import evidence, plan, settling
from chaos.layouts import laid_out
from chaos.nemesis import PATIENCE_SECONDS, ChaosError, Nemesis
from chaos.workloads import WORKLOADS, orders
from support.cluster import Cluster
from tasuki import Client, SyncClient, TasukiError
from tasuki_proto.transport import first_to_end


@dataclass
class Report:
    anomalies: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    """By kind and role."""
    overlapping: int = 0
    ops: Counter = field(default_factory=Counter)
    """By workload and status."""
    checked: Counter = field(default_factory=Counter)
    sync_seconds: list = field(default_factory=list)
    retried: list = field(default_factory=list)
    peak_bytes: Counter = field(default_factory=Counter)


class Run:
    def __init__(self, directory, seed, seconds, say=lambda text: None, shards=0):
        self._seed, self._seconds, self._say, self._shards = seed, seconds, say, shards
        self._cluster, self._history = Cluster(directory), directory / "history"
        self._gateway = orders.gateway(seed)
        self._report = Report()

    async def run(self):
        report, cluster = self._report, self._cluster
        self._history.mkdir()
        with laid_out(cluster, self._shards) as layout:
            cluster.address = layout.address
            async with self._gateway.serving() as port:
                with closing(Nemesis(cluster, layout, self._history, self._seed, port)) as nemesis:
                    try:
                        await _race(self._work(nemesis), nemesis.watch())
                    except ChaosError as error:
                        report.anomalies.insert(0, str(error))
        report.faults, report.overlapping = nemesis.injected, nemesis.overlapping
        report.peak_bytes, report.sync_seconds = nemesis.peak_bytes, nemesis.sync_seconds
        logs = [process.log_path.name for process in cluster.processes if "Traceback" in process.log]
        report.anomalies += [f"traceback: in {name}" for name in logs]
        return report

    async def _work(self, nemesis):
        await nemesis.start("controller", "host")
        await nemesis.start("client")
        end = time.monotonic() + self._seconds
        for round in itertools.count(1):
            faults = plan.faults_of(self._seed, round, min(plan.ROUND_SECONDS, self._seconds), bool(self._shards))
            await asyncio.gather(*map(nemesis.strike, faults))
            healed = time.monotonic()
            await self._lull(nemesis)
            self._say(f"round {round}: {len(faults)} faults, then all work ended in {time.monotonic() - healed:.1f} s")
            if time.monotonic() >= end or self._seconds <= plan.ROUND_SECONDS:
                break
            for member in nemesis.all("client"):
                member.resume()
        # One at a time, so that only one history is in memory.
        for workload in WORKLOADS:
            await self._check(workload)

    async def _lull(self, nemesis):
        """Without lulls, the next restart or input could cure a stall, and hide it."""
        async with Client(self._cluster.address, connect_seconds=2 * PATIENCE_SECONDS) as client:
            try:
                await _race(_settle(nemesis, client), settling.unblock(client, self._report.retried))
            except ChaosError:
                with suppress(TimeoutError):
                    self._report.anomalies += await asyncio.wait_for(settling.explain(client), 10)
                raise

    async def _check(self, workload):
        report = self._report
        try:
            known = await asyncio.wait_for(asyncio.to_thread(self._gather, workload), 2 * PATIENCE_SECONDS)
        except (TimeoutError, TasukiError) as error:
            raise ChaosError(f"stuck: {workload.NAME} could not be read at the end: {error!r}") from None
        if anomalies := [f"{line} [{workload.NAME}]" for line in evidence.anomalies(workload, known)]:
            (self._history / f"{workload.NAME}.found").write_text(json.dumps(known.found))
        report.anomalies += anomalies
        report.ops.update((workload.NAME, op.status) for op in known.ops)
        report.checked.update(workload.figures(known.found))
        report.checked["handlers run again"] += len(known.attempts) - len(dict(known.attempts))

    def _gather(self, workload):
        with SyncClient(self._cluster.address, reconnect_seconds=10) as client:
            return evidence.gather(workload, client, self._history, self._gateway)


async def _settle(nemesis, client):
    for member in nemesis.members.values():
        await member.ready()
    await asyncio.gather(*(member.settle() for member in nemesis.all("client")))
    try:
        await asyncio.wait_for(settling.settle(client), PATIENCE_SECONDS)
    except TimeoutError:
        raise ChaosError(f"stuck: accepted work did not finish in {PATIENCE_SECONDS} s") from None


async def _race(*works):
    await first_to_end(*map(asyncio.create_task, works))
