"""Five-minute peaks and a silence alarm, by event time: tasuki run examples/sensors.py --input examples/sensors.csv"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tasuki import App, Ctx, Relay, State, Tasklet, TimerFiring, change
from tasuki.windows import Tumbling, Window

SILENCE_MS = 10 * 60_000


@dataclass
class Reading:
    sensor: str
    at: datetime
    celsius: float


def clock(epoch_ms: int) -> str:
    return f"{datetime.fromtimestamp(epoch_ms / 1000, UTC):%H:%M}"


class Peaks(Tumbling, name="peaks", key_by="sensor", size=timedelta(minutes=5), lateness=timedelta(minutes=2)):
    def event_time(self, input: Reading) -> datetime:
        return input.at

    def value(self, input: Reading) -> float:
        return input.celsius

    @staticmethod
    def combine(total: float, value: float) -> float:
        return max(total, value)

    def close(self, window: Window[float], ctx: Ctx) -> None:
        ctx.emit({"sensor": window.key, "from": clock(window.start), "peak": window.value})


class LastHeard(State):
    at: int = 0

    @change
    def heard(self, at: int) -> None:
        self.at = at


class Silence(Tasklet, name="silence", key_by="sensor", max_lateness_seconds=120):
    """The other sensors move the watermark on, so the alarm rings for one that says nothing."""

    def event_time(self, input: Reading) -> datetime:
        return input.at

    def run(self, input: Reading, state: LastHeard, ctx: Ctx) -> None:
        if ctx.now() > state.at:
            state.heard(ctx.now())
            ctx.set_event_timer("silent", at=ctx.now() + SILENCE_MS)

    def on_timer(self, firing: TimerFiring, state: LastHeard, ctx: Ctx) -> None:
        ctx.emit({"sensor": ctx.key, "silent_since": clock(state.at)})


relay = Relay.flow("sensors")
peaks = relay.add(Peaks())
relay.output("peaks", peaks)
relay.output("late", peaks.port("late"))
relay.output("alarms", relay.add(Silence()))
app = App(relay)
