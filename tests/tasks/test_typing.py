"""What a type checker makes of tasks."""

import re
import subprocess
import sys

from support.cluster import ROOT

USES = """
from payments_app import Charge, Email, Notify, Order, Payment, Send
from tasuki import Client, Next, RunningTask, SyncClient, TaskId, Tx

def right(tx: Tx, done: bool) -> Next[Charge | Notify, str]:
    child: TaskId[int] = tx.spawn(Email, "to")
    return Next.complete("receipt") if done else Next.wait(Notify("receipt", child), [child])

def failing() -> Next[Charge, str]:
    return Next.fail("declined")

def wrong_result() -> Next[Charge | Notify, str]:
    return Next.complete(1)  # wrong

def no_result() -> Next[Charge | Notify, str]:
    return Next.complete()  # wrong

def wrong_checkpoint() -> Next[Charge | Notify, str]:
    return Next.goto(Send())  # wrong

def wrong_checkpoint_to_wait_with() -> Next[Charge | Notify, str]:
    return Next.receive(Send(), "go")  # wrong

def wrong_child(tx: Tx) -> TaskId[str]:
    return tx.spawn(Email, "to")  # wrong

def wrong_outcome(task: RunningTask[Order, Notify], child: TaskId[int]) -> str:
    return task.outcome(child).unwrap()  # wrong

def wrong_field(task: RunningTask[Order, Charge]) -> None:
    print(task.checkpoint.receipt)  # wrong

async def waits(client: Client, blocking: SyncClient, order: Order) -> None:
    id = await client.start(Payment, order)
    text: str = (await client.wait(id)).result
    anything: int = (await client.execute("app.payment", order)).result
    first: int = (await client.wait(id)).result  # wrong
    second: int = blocking.execute(Payment, order).unwrap()  # wrong
"""


def test_the_payment_passes_strict_mypy_and_wrong_results_and_checkpoints_do_not(tmp_path):
    (uses := tmp_path / "uses.py").write_text(USES)
    (payments := tmp_path / "payments_app.py").write_text((ROOT / "tests/support/payments_app.py").read_text())
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache/tasks", payments, uses]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    found = {(name, int(line)) for name, line in re.findall(r"(\w+\.py):(\d+): error", output)}
    assert found == {("uses.py", n) for n, line in enumerate(USES.splitlines(), 1) if "# wrong" in line}, output
