"""Days of waiting and minutes of retries take no real time."""

from datetime import timedelta
from decimal import Decimal

from payment import Gateway, Order, Payment
from tasuki import App

LARGE = Order("A-1", Decimal("2500.00"))


async def test_an_approved_payment_is_charged_once_though_replies_are_lost(harness):
    gateway = Gateway(loss=1)
    h = await harness(App(Payment(gateway)))
    id = await h.start(Payment, LARGE)
    await h.signal(id, "decision", True)
    await h.advance_clock(timedelta(seconds=10))
    assert (await h.get(id)).failed_attempts > 1
    await h.crash()
    gateway.loss = 0
    assert (await h.wait(id)).status == "completed"
    assert list(gateway.charges.values()) == [LARGE.amount]


async def test_a_payment_that_nobody_decides_fails_after_three_days(harness):
    gateway = Gateway()
    h = await harness(App(Payment(gateway)))
    began, outcome = h.now, await h.execute(Payment, LARGE)
    assert (outcome.status, h.now - began, gateway.charges) == ("failed", timedelta(days=3), {})


async def test_an_abort_refunds_a_charge_whose_reply_was_lost(harness):
    gateway = Gateway(loss=1)
    h = await harness(App(Payment(gateway)))
    id = await h.start(Payment, Order("A-2", Decimal(20)))
    await h.advance_clock(1)
    assert len(gateway.charges) == 1
    await h.abort(id)
    assert ((await h.wait(id)).status, gateway.charges) == ("aborted", {})


async def test_a_charge_that_is_never_answered_is_refunded(harness):
    gateway = Gateway(loss=1)
    h = await harness(App(Payment(gateway)))
    outcome = await h.execute(Payment, Order("A-3", Decimal(20)))
    assert (outcome.status, gateway.charges) == ("failed", {})
