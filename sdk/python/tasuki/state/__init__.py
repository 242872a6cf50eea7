"""A Cell's state: declared as a class, altered only by changes, and stored as a log of them.

Live state always equals restored state. Three things keep it so: a change body sees its arguments as they will come
back from storage, every write outside a change is refused, and between changes no mutable value is in two places.
"""

from tasuki.state.base import State, plain
from tasuki.state.changes import change
from tasuki.state.heaps import guard_heapq
from tasuki.state.journal import CODEC, Journal

__all__ = ["CODEC", "Journal", "State", "change", "guard_heapq", "plain"]
