"""All that is known about one workload after a run, as plain data, and the verdict on it."""

from dataclasses import dataclass

from chaos import history, rules


@dataclass
class Evidence:
    ops: list
    attempts: list
    found: dict
    """What the controller holds at the end."""


def gather(workload, client, directory, gateway):
    found = history.plain(workload.observe(client, gateway))
    return Evidence(history.load(directory, workload.NAME), history.attempts(directory, workload.NAME), found)


def anomalies(workload, evidence):
    yield from rules.no_refusals(evidence.ops, getattr(workload, "REFUSALS", ()))
    yield from workload.check(evidence.ops, evidence.found)
    yield from rules.stable_keys(evidence.attempts)
