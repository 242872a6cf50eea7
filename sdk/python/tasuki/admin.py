"""The types of `client.admin` and of what it returns, for annotations."""

from tasuki.client.admin import Admin
from tasuki.client.backups import Backup
from tasuki.client.outcomes import RunSummary
from tasuki.client.status import (
    CellHistory,
    CellStatus,
    CellSummary,
    ClusterStatus,
    ControllerStatus,
    Finding,
    Holding,
    HostStatus,
    KindStatus,
    NodeStatus,
    Outbox,
    OutputStatus,
    ParkedCell,
    PendingTimer,
    RelayStatus,
    RelaySummary,
    ReturnedLetter,
    Schedule,
    ShardStatus,
    Status,
    TaskSummary,
    TaskTree,
)
from tasuki.client.sync_admin import SyncAdmin

__all__ = [
    "Admin",
    "Backup",
    "CellHistory",
    "CellStatus",
    "CellSummary",
    "ClusterStatus",
    "ControllerStatus",
    "Finding",
    "Holding",
    "HostStatus",
    "KindStatus",
    "NodeStatus",
    "Outbox",
    "OutputStatus",
    "ParkedCell",
    "PendingTimer",
    "RelayStatus",
    "RelaySummary",
    "ReturnedLetter",
    "RunSummary",
    "Schedule",
    "ShardStatus",
    "Status",
    "SyncAdmin",
    "TaskSummary",
    "TaskTree",
]
