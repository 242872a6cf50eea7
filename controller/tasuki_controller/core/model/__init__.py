"""The core's state in memory. Fields whose types come from `records` are durable; all the rest is rebuilt.

A dict whose values are None is a set with a repeatable order.
"""

from tasuki_controller.core.model.node import Cell, History, IdleSweep, Inbox, Intake, Node, Plan, Sender, TimerIndex
from tasuki_controller.core.model.peers import (
    Action,
    Caller,
    Flight,
    Host,
    Inspection,
    Lease,
    Peer,
    Seat,
    Session,
    violation,
)
from tasuki_controller.core.model.relay import Call, Drain, Output, Relay
from tasuki_controller.core.model.run import Run, RunDrain, Sources, Undo, Wiring
from tasuki_controller.core.model.task import (
    RUNNING,
    STARTING,
    Conversation,
    Kind,
    Line,
    Permits,
    Post,
    Reservation,
    Task,
)
from tasuki_controller.core.model.world import World

__all__ = [
    "RUNNING",
    "STARTING",
    "Action",
    "Call",
    "Caller",
    "Cell",
    "Conversation",
    "Drain",
    "Flight",
    "History",
    "Host",
    "IdleSweep",
    "Inbox",
    "Inspection",
    "Intake",
    "Kind",
    "Lease",
    "Line",
    "Node",
    "Output",
    "Peer",
    "Permits",
    "Plan",
    "Post",
    "Relay",
    "Reservation",
    "Run",
    "RunDrain",
    "Seat",
    "Sender",
    "Session",
    "Sources",
    "Task",
    "TimerIndex",
    "Undo",
    "Wiring",
    "World",
    "violation",
]
