"""A saga, built around a fake of its outside service. Retries cost no real time."""

from decimal import Decimal

import pytest

from orders import Charge, Order, Reserve, Ship
from tasuki import App, Relay


class FakeGateway:
    def __init__(self):
        self.keys, self.refunded, self.replies_to_lose = [], [], 0

    def charge(self, key, amount):
        if key not in self.keys:
            self.keys.append(key)
        if self.replies_to_lose:
            self.replies_to_lose -= 1
            raise ConnectionError("the reply was lost")
        return self.keys.index(key)

    def refund(self, charge_id):
        self.refunded.append(self.keys[charge_id])

    def void(self, key):
        self.refunded.append(key)


@pytest.fixture
def gateway():
    return FakeGateway()


@pytest.fixture
async def h(harness, gateway):
    return await harness(App(Relay.steps("orders", Reserve(), Charge(gateway), Ship())))


def tea(country="JP"):
    return Order("tea", 2, Decimal("4.10"), country)


async def test_an_order_is_charged_once_through_lost_replies_and_a_crash(h, gateway):
    gateway.replies_to_lose = 3
    id = await h.start_run("orders", tea())
    await h.advance_clock(0.2)
    await h.crash()
    assert (await h.wait_run("orders", id)).outputs == [{"shipped": "tea", "to": "JP", "total": "8.20"}]
    assert (len(gateway.keys), gateway.refunded) == (1, [])


async def test_an_order_that_cannot_ship_is_refunded_and_restocked(h, gateway):
    outcome = await h.run("orders", tea("AQ"))
    assert (outcome.status, outcome.error.code) == ("compensated", "ship.no_carrier")
    assert gateway.refunded == gateway.keys != []
    assert await h.state("orders", "reserve", "tea") == {"left": 10}


async def test_a_charge_that_is_never_confirmed_is_voided(h, gateway):
    gateway.replies_to_lose = 100
    assert (await h.run("orders", tea())).status == "compensated"
    assert gateway.refunded == gateway.keys != []
