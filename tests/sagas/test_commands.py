"""`tasuki run` and the other commands on a saga, and the example."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest

from support.cluster import ROOT
from tasuki import SyncClient

APP = """
from tasuki import App, NonRetryable, Relay, Tasklet


class First(Tasklet, name="first"):
    def run(self, input: int, state, ctx):
        ctx.emit(input)

    def compensate(self, outputs, state, ctx):
        if outputs == [-2]:
            raise NonRetryable("it cannot be undone")


class Second(Tasklet, name="second"):
    def run(self, input: int, state, ctx):
        if input < 0:
            raise NonRetryable("it is negative")
        ctx.emit(input)


app = App(Relay.steps("r", First(), Second()))
"""


@pytest.fixture
def run(cluster, tmp_path):
    (tmp_path / "saga.py").write_text(APP)

    def run(*numbers):
        arguments = "run", "saga.py", "--input", "-", "--data", "state", "--format", "jsonl"
        return cluster.run(*arguments, input="".join(f"{n}\n" for n in numbers), cwd=tmp_path)

    return run


def test_runs_that_do_not_complete_are_shown_and_the_load_goes_on(run):
    result = run(1, -1, -2, 2)
    assert (result.returncode, sorted(result.stdout.split())) == (1, ["1", "2"])
    for words in "is compensated at node second", "row: -1", "it is negative", "is stuck at node first", "be undone":
        assert words in result.stderr
    assert "2 runs did not complete, 1 stuck" in result.stderr

    again = run(3)
    assert (again.returncode, again.stdout) == (0, "3\n")
    assert "negative" not in again.stderr and "from before: 1 stuck run" in again.stderr

    last = run(-3)
    assert last.returncode == 1 and "1 run did not complete\n" in last.stderr
    assert "row: -3" in last.stderr and "row: -1" not in last.stderr and "row: -2" not in last.stderr


def test_only_the_first_few_are_shown(run):
    result = run(*[-1] * 20)
    assert result.stderr.count("row: -1") == 5 and "20 runs did not complete" in result.stderr


@pytest.fixture
def takings(tmp_path, monkeypatch):
    """What the example's gateway has charged and not refunded."""
    monkeypatch.setenv("ORDERS_GATEWAY", str(tmp_path / "books"))

    def takings():
        with closing(sqlite3.connect(tmp_path / "books")) as books:
            return sorted(
                Decimal(amount) for [amount] in books.execute("SELECT amount FROM charges WHERE NOT refunded")
            )

    return takings


def totals(lines):
    return sorted(Decimal(json.loads(line)["total"]) for line in lines.splitlines())


def test_the_example_keeps_the_money_for_just_what_it_ships(cluster, takings):
    result = cluster.run("run", ROOT / "examples/orders.py", "--input", ROOT / "examples/orders.csv")
    assert result.returncode == 1 and "stock.short" in result.stderr
    assert totals(result.stdout) == takings() != []


def test_the_example_runs_on_several_hosts(cluster, takings):
    cluster.start_controller()
    for _ in range(2):
        cluster.start_host(ROOT / "examples/orders.py")
    assert cluster.run("send", "orders", ROOT / "examples/orders.csv").returncode == 0
    short = cluster.run("call", "orders", '{"sku": "pot", "quantity": 99, "price": "1", "country": "JP"}')
    assert short.returncode == 1 and "only 10 of pot left" in short.stderr
    with SyncClient(cluster.address) as client:
        client.drain("orders")
        teas = sum(Decimal(r.value["total"]) for r in client.read("orders") if r.value["shipped"] == "tea")
        assert client.state("orders", "reserve", "tea") == {"left": 10 - teas / Decimal("4.10")}
    assert totals(cluster.run("read", "orders").stdout) == takings() != []
