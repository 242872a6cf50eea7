"""Every metric. Labels name only what the code declares, never a key, an id or an instance, so they are bounded."""

from typing import NamedTuple

PREFIX = "tasuki."


class Metric(NamedTuple):
    labels: tuple[str, ...]
    description: str
    unit: str = ""


NODE, KIND = ("relay", "node"), ("kind",)

COUNTERS = {
    "inputs.accepted": Metric(NODE, "Inputs that have entered the node's inbox"),
    "inputs.settled": Metric(NODE, "Inputs that have left it, however they ended"),
    "retries": Metric(NODE, "Failed attempts that are to be tried again"),
    "dead_letters": Metric(NODE, "Inputs and firings that became dead letters"),
    "timers.fired": Metric(NODE, "Firings that have committed"),
    "leases.granted": Metric(NODE, "Leases on a Cell that were given to a host"),
    "leases.lost": Metric(NODE, "Leases on a Cell that were revoked, or ended with their host"),
    "cells.expired": Metric(NODE, "Cells deleted for being idle"),
    "cells.reloaded": Metric(NODE, "Times that a host needed a state which it had evicted"),
    "evictions": Metric(("cache",), "Entries dropped from the controller's caches"),
    "runs.started": Metric(("relay",), "Saga runs that have started"),
    "tasks.started": Metric(KIND, "Tasks that have been made"),
    "tasks.retries": Metric(KIND, "Failed attempts at a phase that are to be tried again"),
    "tasks.leases.granted": Metric(KIND, "Leases on a task that were given to a host"),
    "tasks.leases.lost": Metric(KIND, "Leases on a task that timed out, or ended with their host"),
}

GAUGES = {
    "hosts": Metric((), "Hosts that are connected"),
    "node.hosts": Metric(NODE, "Hosts that serve the node"),
    "backlog": Metric(NODE, "Inputs that have not settled"),
    "backlog.size": Metric(NODE, "The size of those inputs", "By"),
    "cells": Metric(NODE, "Cells that exist"),
    "cells.parked": Metric((*NODE, "reason"), "Cells that are retrying, held or blocked"),
    "dead_letters.kept": Metric(NODE, "Dead letters that have not been redriven or dropped"),
    "timers.pending": Metric(NODE, "Timers that are set"),
    "leases.held": Metric(NODE, "Cells that hosts are running"),
    "runs": Metric(("relay", "status"), "Saga runs that are running, unwinding or stuck"),
    "tasks": Metric(("kind", "status"), "Tasks that have not ended"),
}

HISTOGRAMS = {
    "inputs.latency": Metric(NODE, "From entering the node's inbox to settling, for one input of each batch", "s"),
    "leases.duration": Metric(NODE, "From granting a lease to each of its results", "s"),
    "timers.lag": Metric(NODE, "From when a wall timer was due to the commit of its firing", "s"),
    "runs.duration": Metric(("relay", "status"), "From a saga run's start to its end", "s"),
    "tasks.duration": Metric(("kind", "status"), "From a task's start to its end", "s"),
    "tasks.wakeup.lag": Metric(KIND, "From when a task's sleep or timeout was due to its waking", "s"),
    "turn.duration": Metric((), "Deciding and writing one batch", "s"),
    "sync.duration": Metric((), "One sync of the disk", "s"),
}
