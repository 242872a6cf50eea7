"""A flow with `cells_for`, Cells that delete themselves, and a reference-form tasklet. See `purses_app`."""

from chaos import rules
from support import purses_app

NAME, STEPS_PER_SECOND, PARTS = "purses", 3, purses_app.app.relays
PAYOUT = 7


async def step(actor, chance):
    await actor.do("send_many", relay=NAME, values=[actor.serial() for _ in range(chance.randint(1, 12))])


def observe(client, gateway):
    states = {node: {cell.key: cell.state for cell in client.cells(NAME, node)} for node in ("purses", "bank")}
    return states | {"payouts": [(record.key, record.value) for record in client.read(NAME)]}


def figures(found):
    return {"Cells deleted": len(found["payouts"])}


def check(ops, found):
    inputs, payouts = rules.inputs_of(ops, int), rules.grouped(found["payouts"])

    def coins_of(key):
        return [coin for payout in payouts.get(key, ()) for coin in payout] + found["purses"].get(key, {}).get(
            "coins", []
        )

    accepted = coins_of("all")
    yield from rules.exactly_once("coin", accepted, [coin for coin in rules.owed(inputs) if coin % 10], inputs)
    yield from rules.in_order("coin", accepted, inputs)
    expected = rules.grouped((str(coin % 23), coin) for coin in accepted)
    keys = (payouts.keys() | found["purses"].keys()) - {"all"}
    yield from rules.equal_by_key("purse", {key: coins_of(key) for key in keys}, expected)
    yield from (f"wrong: {key} paid out {coins}" for key, coins in found["payouts"] if len(coins) != PAYOUT)
    banked = {key: {"payouts": len(each), "total": sum(map(sum, each))} for key, each in payouts.items()}
    yield from rules.equal_by_key("the bank's", found["bank"], banked)
