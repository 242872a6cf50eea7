"""What the stages of a saga take and emit."""

from random import Random
from typing import Any, TypedDict

from tasuki_testkit.simulator import tasklets
from tasuki_testkit.simulator.scenario import Scenario

# Each call first emits its execution's id on this port, which nothing consumes.
SIGNATURE = "signature"


class Value(TypedDict, total=False):
    uid: str
    key: str
    also: list[str]
    cause: int
    padding: str
    # A join gets these instead.
    a: list[Any]
    b: list[Any]
    c: list[Any]
    d: list[Any]
    e: list[Any]
    f: list[Any]


def make(random: Random, scenario: Scenario, uid: str) -> dict[str, Any]:
    item = tasklets.make_item(random, scenario, uid)
    if item.get("padding") == []:
        item["padding"] = None
    return item


def is_decodable(value: dict[str, Any]) -> bool:
    return None not in value.values()


def _lead(value: dict[str, Any]) -> dict[str, Any]:
    return value if "uid" in value else next(item for node in sorted(value) for item in value[node])


def uid_of(value: dict[str, Any]) -> str:
    """That of the run's input, then a dot and more for each hop."""
    return f"{_lead(value)['uid']}{'' if 'uid' in value else '.join'}"


def keys_of(value: dict[str, Any]) -> list[str]:
    lead = _lead(value)
    return tasklets.keys_of(lead.get("key", ""), lead.get("also", []))
