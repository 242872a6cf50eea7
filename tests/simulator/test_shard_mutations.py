"""Each test breaks the work between shards in one way, and the simulator must notice."""

from functools import partial
from types import SimpleNamespace

import pytest

from tasuki_controller.core import delivery, returned
from tasuki_controller.core.handlers import HANDLERS
from tasuki_controller.core.letter_records import Order
from tasuki_controller.core.tasks import forwarding, lifecycle, permits
from tasuki_proto.v1.peer_pb2 import DeliverRequest
from tasuki_testkit.simulator.shards import plan


@pytest.fixture
def caught(assert_caught):
    return partial(assert_caught, workload="shards")


def has(limit):
    return lambda base: getattr(plan.choose(base)[1], limit)


def test_a_repeated_delivery_is_applied_again(caught, monkeypatch):
    def deliver(world, peer, request):
        for data in request.letters[: world.correspondence[request.sender].received + 1 - request.first]:
            if isinstance(letter := delivery.letter_records.decode(data), Order):
                delivery.orders.receive(world, request.sender, letter)
        delivery.deliver(world, peer, request)

    monkeypatch.setitem(HANDLERS, DeliverRequest, deliver)
    caught("letters are applied once and in order")


def test_a_task_is_looked_for_on_one_shard_only(caught, monkeypatch):
    monkeypatch.setattr(forwarding, "look_further", lambda world, refusal: False)
    caught("letters are applied once and in order")


def test_a_letter_that_comes_back_is_dropped(caught, monkeypatch):
    monkeypatch.setattr(returned, "keep", lambda world, refusal: None)
    caught("a letter comes back")


def test_a_saga_is_not_waited_for_from_another_shard(caught, wrap):
    wrap(lifecycle, "cancel_run", lambda usual, *arguments: usual(*arguments) and arguments[-1] is None)
    caught("an abort handler waits for the saga")


def test_a_permit_is_given_back_while_its_task_runs(caught, wrap):
    wrap(permits, "_free_up", lambda usual, kind, held: usual(SimpleNamespace(running=0), held))
    caught("max_running holds in total", has("max_running"))


def test_the_last_interval_is_not_sat_out(caught, monkeypatch):
    monkeypatch.setattr(permits, "_next_start_ms", lambda world, kind: 0)
    caught("max_starts_per_second holds in total", has("max_starts_per_second"))
