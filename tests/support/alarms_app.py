"""Wall timers. Each firing emits when it was due and when it ran; the key "stuck" first waits for a file."""

import os
import time
from pathlib import Path

from tasuki import App, Ctx, Relay, Tasklet, TimerFiring


class Alarms(Tasklet, name="alarms", key_by="key"):
    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        for name in input.get("set", ()):
            ctx.set_timer(name, at=input["at"])
        for name in input.get("cancel", ()):
            ctx.cancel_timer(name)

    def on_timer(self, firing: TimerFiring, state: None, ctx: Ctx) -> None:
        while ctx.key == "stuck" and not Path(os.environ["ALARMS_GATE"]).exists():
            time.sleep(0.02)
        ctx.emit([firing.name, firing.scheduled_at, time.time_ns() // 1_000_000])


app = App(Relay.flow("alarms", Alarms()))
