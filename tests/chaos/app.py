"""What each host runs."""

from chaos.workloads import WORKLOADS
from tasuki import App

app = App(*(part for workload in WORKLOADS for part in workload.PARTS))
