"""What the TypeScript client's tests talk to."""

import sys
from pathlib import Path
from typing import Any

from tasuki import App, Ctx, Next, NonRetryable, Relay, Remote, RunningTask, Task, Tasklet, phase

sys.path.append(str(Path(__file__).parents[2]))

from support import ledger_app, shop_app


class Echo(Tasklet, name="echo"):
    def run(self, input: Any, state: None, ctx: Ctx) -> None:
        if input == "fail":
            raise NonRetryable("told to")
        ctx.emit(input)


class Note(Task[dict[str, Any], shop_app.Begin, None], name="note"):
    def initial(self, input: Any) -> shop_app.Begin:
        return shop_app.Begin()

    @phase
    async def write(self, task: RunningTask[dict[str, Any], shop_app.Begin]) -> None:
        def record(tx):
            for name, value in task.input.items():
                tx.set(name, value)
            return Next.complete(None)

        await task.commit(record)


app = App(
    Relay.flow("ledger", ledger_app.Payers(), ledger_app.Payees()),
    Relay.flow("echo", Echo()),
    Relay.flow("unserved", Remote("nobody")),
    Relay.steps("orders", shop_app.Reserve(), shop_app.Charge(), shop_app.Ship()),
    Relay.steps("waiting", Remote("nobody")),
    shop_app.Approval(),
    Note(),
)
