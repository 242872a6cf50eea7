"""Two counting stages with a re-key between them. Each emits its count, so any loss, repeat or reordering shows."""

import asyncio
import time
from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate

from chaos import rules
from chaos.history import NEVER, wall_ms, witness
from support.ledger_app import Account
from tasuki import Ctx, NonRetryable, Relay, Retry, Tasklet

NAME, STEPS_PER_SECOND = "ledger", 15
REFUSALS = "ledger.bounced", "host.died"
# Each node's output, and the field that keys it.
NODES = {"payers": ("debits", "payer"), "payees": ("out", "payee")}
SOURCES = {output: node for node, (output, _) in NODES.items()}
KEYS = 12
OPTIONS = {"compact_after_bytes": 400, "retry": Retry(5, 0.02), "mailbox_capacity": 16}
FOREVER_MS = 2**53


@dataclass
class Payment:
    id: int
    payer: str
    payee: str
    amount: int
    trouble: str
    bounces_until_ms: int
    count: int = 0
    total: int = 0


def book(node, payment, account, ctx):
    """Failures come last, so that a failed attempt has something to leave behind."""
    witness(NAME, f"{node} {payment.id}", ctx.idempotency_key)
    account.book(payment.amount)
    ctx.emit(vars(payment) | {"count": account.count, "total": account.total})
    if payment.trouble == f"flaky {node}" and ctx.attempt == 1:
        raise ConnectionError("try again")


class Payers(Tasklet, name="payers", key_by="payer", **OPTIONS):
    def run(self, input: Payment, state: Account, ctx: Ctx) -> None:
        book("payers", input, state, ctx)
        if input.trouble == "slow":
            time.sleep(0.1)


class Payees(Tasklet, name="payees", key_by="payee", **OPTIONS):
    async def run(self, input: Payment, state: Account, ctx: Ctx) -> None:
        book("payees", input, state, ctx)
        if input.trouble == "slow":
            await asyncio.sleep(0.1)
        if wall_ms() < input.bounces_until_ms:
            raise NonRetryable(code="ledger.bounced")


relay = Relay.flow(NAME)
payers = relay.add(Payers())
relay.output("debits", payers)
relay.output("out", relay.add(Payees(), after=payers))
PARTS = [relay]


def payments(actor, chance, count):
    def payment():
        [trouble] = chance.choices(["", "slow", "flaky payers", "flaky payees"], [90, 6, 2, 2])
        [until] = chance.choices([0, wall_ms() + 1000, FOREVER_MS], [97, 2.5, 0.5])
        payer, payee = (f"k{chance.randrange(KEYS)}" for _ in range(2))
        return vars(Payment(actor.serial(), payer, payee, chance.randrange(1, 1000), trouble, until))

    return [payment() for _ in range(count)]


async def step(actor, chance):
    [verb] = chance.choices(["send", "call", "send_many", "state", "drain", "follow", "redrive"], [8, 8, 3, 6, 1, 1, 1])
    values, has_ids = payments(actor, chance, chance.randint(2, 20)), chance.random() < 0.5
    ids = [str(value["id"]) if has_ids else None for value in values]
    if verb == "send":
        await actor.submit(chance, verb, relay=NAME, value=values[0], id=ids[0])
    elif verb == "call":
        # A slow call is likely to be accepted, and not yet answered, when a fault strikes.
        values[0]["trouble"] = chance.choice(["slow", values[0]["trouble"]])
        # An answer from the first node has to be kept until the second has settled.
        options = {"output": chance.choice(list(SOURCES)), "timeout": chance.choice([None, None, 1])}
        await actor.submit(chance, verb, relay=NAME, value=values[0], id=ids[0], **options)
    elif verb == "send_many":
        await actor.submit(chance, verb, relay=NAME, values=values, ids=ids if has_ids else None)
    elif verb == "drain":
        await actor.do(verb, relay=NAME)
    elif verb == "follow":
        start = await actor.do("end", end_of_debits)
        await follow_while_sending(actor, start, values)
    elif verb == "redrive" and (letters := await actor.do("dead_letters", curable)):
        await actor.do(verb, relay=NAME, ids=list(letters))
    if verb in ("call", "state", "drain"):
        node = chance.choice(list(NODES))
        await actor.do("state", relay=NAME, node=node, key=values[0][NODES[node][1]])


async def follow_while_sending(actor, start, values):
    """Once the values are acknowledged, the reader is sure to get as many records."""
    following = asyncio.create_task(actor.do("follow", follow, start=start, count=len(values)))
    try:
        await actor.do("send_many", relay=NAME, values=values)
        await following
    finally:
        following.cancel()
        await asyncio.gather(following, return_exceptions=True)


async def end_of_debits(client):
    return (await client.admin.describe_relay(NAME)).outputs["debits"].end


async def follow(client, start, count):
    records = client.read(NAME, "debits", start=start, follow=True)
    try:
        return [await anext(records) for _ in range(count)]
    finally:
        await records.aclose()


def is_curable(letter):
    return letter.input["bounces_until_ms"] != FOREVER_MS or letter.node == "payers"


async def curable(client):
    return {each.id: each.input["id"] async for each in client.dead_letters(NAME) if is_curable(each)}


def observe(client, gateway):
    return {
        "records": {node: list(client.read(NAME, output)) for node, (output, _) in NODES.items()},
        "states": {node: {cell.key: cell.state for cell in client.cells(NAME, node)} for node in NODES},
        "letters": [(letter.node, letter.input["id"], letter.code) for letter in client.dead_letters(NAME)],
        "snapshots": sum(node.snapshots for node in client.admin.describe_relay(NAME).nodes.values()),
    }


def figures(found):
    return {
        "payments": len(found["records"]["payers"]),
        "dead letters left": len(found["letters"]),
        "snapshots": found["snapshots"],
    }


def check(ops, found):
    inputs = rules.inputs_of(ops, lambda payment: payment["id"], REFUSALS)
    logs = {node: rules.grouped((each["key"], each["value"]) for each in found["records"][node]) for node in NODES}
    booked = {node: {each["value"]["id"]: each["value"] for each in found["records"][node]} for node in NODES}
    dead = rules.grouped((node, id) for node, id, _ in found["letters"])
    # A redriven input goes behind those accepted since.
    failed = {id for op in ops if op.verb == "dead_letters" and op.ok for id in op.result.values()}

    for node, must, may in ("payers", rules.owed(inputs), inputs), ("payees", booked["payers"], ()):
        ids = [record["value"]["id"] for record in found["records"][node]]
        yield from rules.exactly_once(f"at {node}, payment", ids + dead[node], must, may)
        yield from check_accounts(node, logs[node], found["states"][node], inputs)
    for node, id, code in found["letters"]:
        if code != "host.died" and not (id in inputs and inputs[id].value["bounces_until_ms"]):
            yield f"wrong: payment {id} is a dead letter at {node}, with {code}"
    for payer, log in logs["payers"].items():
        yield from rules.in_order(
            f"at {payer}, payment", [each["id"] for each in log if each["id"] not in failed], inputs
        )
    for payee, log in logs["payees"].items():
        debits = [booked["payers"][each["id"]] for each in log if each["id"] in booked["payers"]]
        for payer, counts in rules.grouped((d["payer"], d["count"]) for d in debits if d["id"] not in failed).items():
            if counts != sorted(counts):
                yield f"reordered: the payments from {payer} to {payee}"
    yield from check_answers(ops, found["records"]["payers"], booked)
    yield from check_reads(ops, logs, inputs, failed)


def check_accounts(node, logs, states, inputs):
    """The model: a Cell is the running count and total of the payments that it was sent."""
    expected = {}
    for key, log in logs.items():
        sent = [inputs[each["id"]].value if each["id"] in inputs else each for each in log]
        totals = accumulate(payment["amount"] for payment in sent)
        for count, (record, payment, total) in enumerate(zip(log, sent, totals, strict=True), 1):
            expected[key] = {"count": count, "total": total}
            if wrong := list(rules.equal(f"record {count} of {node} {key}", record, payment | expected[key])):
                yield wrong[0]
                break
    yield from rules.equal_by_key(f"the state of {node}", states, expected)


def check_answers(ops, debits, booked):
    """What a client was once shown is still there."""
    for op in ops:
        if (
            op.ok
            and op.verb == "call"
            and op.result != [booked[SOURCES[op.args["output"]]].get(op.args["value"]["id"])]
        ):
            yield f"changed: {op} was answered {op.result}, which is not what the output holds"
        if (
            op.ok
            and op.verb == "follow"
            and op.result != debits[op.args["start"] : op.args["start"] + op.args["count"]]
        ):
            yield f"changed: {op} read other records than the output holds"


def check_reads(ops, logs, inputs, failed):
    reads, facts = [], []
    for op in ops:
        if op.ok and op.verb == "state":
            node, key, count = op.args["node"], op.args["key"], op.result["count"] if op.result else 0
            reads.append((op, (node, key), count))
            if count and [op.result["total"]] != [each["total"] for each in logs[node][key][count - 1 : count]]:
                yield f"changed: {op} read {op.result}, a state that {node} {key} never had"
        elif op.ok and op.verb == "call":
            node = SOURCES[op.args["output"]]
            facts += [(op, (node, each[NODES[node][1]]), each["count"]) for each in op.result]
        elif op.ok and op.verb == "follow":
            facts += [(op, ("payers", each["key"]), each["value"]["count"]) for each in op.result]
    # A drain shows that all that was acknowledged before it has been applied.
    drains = [op for op in ops if op.ok and op.verb == "drain"]
    times = [op.invoked for op in drains]
    for node in NODES:
        for key, log in logs[node].items():
            for each in log:
                acknowledged = inputs[each["id"]].acknowledged if each["id"] in inputs else NEVER
                if each["id"] not in failed and (index := bisect_left(times, acknowledged)) < len(drains):
                    facts.append((drains[index], (node, key), each["count"]))
    yield from rules.fresh(reads, facts)
