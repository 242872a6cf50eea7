"""Every kind of window over one stream, in a relay for each lateness. `batch_windows` says what they must give."""

import os
from dataclasses import dataclass
from datetime import timedelta

from tasuki import App, Ctx, Relay, Tasklet
from tasuki.windows import Session, Sliding, Tumbling, Window

UNIT_MS = int(os.environ.get("WINDOWS_UNIT_MS", "100"))
# In units, like the sizes below.
LATENESSES = 0, 2, 48
UNIT = timedelta(milliseconds=UNIT_MS)


@dataclass
class Event:
    id: int
    key: str
    ms: int


@dataclass
class Subtotal:
    group: int
    ms: int
    count: int


class Ids:
    def event_time(self, input: Event) -> int:
        return input.ms

    def value(self, input: Event) -> list[int]:
        return [input.id]


class Scatter(Tasklet, name="scatter"):
    def cells_for(self, input: Event) -> int:
        return input.id % 17

    def run(self, input: Event, state: None, ctx: Ctx) -> None:
        ctx.emit(input)


class Regroup(Tasklet, name="regroup", key_by="key"):
    def run(self, input: Window[list[int]], state: None, ctx: Ctx) -> None:
        ctx.emit(Subtotal(sum(input.key.encode()) % 3, input.last, len(input.value)))


class Groups(Tumbling, name="groups", key_by="group", size=24 * UNIT, lateness=timedelta(0)):
    def event_time(self, input: Subtotal) -> int:
        return input.ms

    def value(self, input: Subtotal) -> int:
        return input.count


def relay_for(lateness):
    class Tumble(Ids, Tumbling, name="tumbling", key_by="key", size=6 * UNIT, lateness=lateness * UNIT): ...

    class Slide(
        Ids, Sliding, name="sliding", key_by="key", size=6 * UNIT, slide=4 * UNIT, lateness=lateness * UNIT
    ): ...

    class Visits(Ids, Session, name="sessions", key_by="key", gap=UNIT, lateness=lateness * UNIT): ...

    relay = Relay.flow(f"late-{lateness}")
    nodes = {
        "tumbling": relay.add(Tumble()),
        "sessions": relay.add(Visits()),
        "scattered": relay.add(Tumble(), after=relay.add(Scatter()), name="scattered"),
    }
    for name, node in nodes.items():
        relay.output(name, node)
        relay.output(f"{name}-late", node.port("late"))
    # Nothing consumes the late ports of these two.
    relay.output("sliding", relay.add(Slide()))
    relay.output("groups", relay.add(Groups(), after=relay.add(Regroup(), after=nodes["tumbling"])))
    return relay


app = App(*map(relay_for, LATENESSES))
