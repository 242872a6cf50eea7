"""Tasuki's public names."""

from tasuki.app import App
from tasuki.client.asynchronous import Client
from tasuki.client.outcomes import Failure, RunOutcome, RunState, RunStep
from tasuki.client.results import CellState, DeadLetter, Record
from tasuki.client.synchronous import SyncClient
from tasuki.context import Ctx
from tasuki.options import Retry
from tasuki.relay import Node, Port, Relay, Remote
from tasuki.state import State, change
from tasuki.tasklet import NonRetryable, Tasklet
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
    "Failure",
    "Record",
    "RunOutcome",
    "RunState",
    "RunStep",
    "SyncClient",
    "TasukiError",
]
