"""Tasuki's public names."""

from tasuki.app import App
from tasuki.client.asynchronous import Client
from tasuki.client.outcomes import FailedHook, InDoubt, RunOutcome, RunState, RunStep
from tasuki.client.results import CellState, DeadLetter, Record
from tasuki.client.synchronous import SyncClient
from tasuki.context import Ctx
from tasuki.failure import Failure
from tasuki.options import Retry
from tasuki.relay import Node, Port, Relay, Remote
from tasuki.state import State, change
from tasuki.task_id import TaskId
from tasuki.tasklet import NonRetryable, Tasklet
from tasuki.tasks.next import Next
from tasuki.tasks.records import Entry, Outcome, Signal, TaskState, Waiting
from tasuki.tasks.running import RunningTask
from tasuki.tasks.task import Task, phase
from tasuki.tasks.tx import Tx
from tasuki.times import TimerFiring
from tasuki_proto.errors import TasukiError

__all__ = [  # noqa: RUF022
    # Writing tasklets.
    "Ctx",
    "NonRetryable",
    "Retry",
    "State",
    "Tasklet",
    "TimerFiring",
    "change",
    # Writing tasks.
    "Entry",
    "Next",
    "Outcome",
    "RunningTask",
    "Signal",
    "Task",
    "TaskId",
    "Tx",
    "phase",
    # Wiring them together.
    "App",
    "Node",
    "Port",
    "Relay",
    "Remote",
    # Sending and reading.
    "CellState",
    "Client",
    "DeadLetter",
    "FailedHook",
    "Failure",
    "InDoubt",
    "Record",
    "RunOutcome",
    "RunState",
    "RunStep",
    "SyncClient",
    "TaskState",
    "TasukiError",
    "Waiting",
]
