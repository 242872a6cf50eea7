"""Both bridges: a Cell starts and signals a task, whose children share a counter, and which calls and feeds relays."""

from collections import Counter

from chaos import rules
from support import crews_app
from support.crews_app import CREW

NAME, STEPS_PER_SECOND = "crews", 1.5
PARTS = [*crews_app.relays, crews_app.Crew(), crews_app.Hand()]
RELAYS = "hire", "tally", "paid"
TEAMS = "team0", "team1", "team2"


async def step(actor, chance):
    job = {"team": chance.choice(TEAMS), "n": actor.serial()}
    await actor.submit(chance, "call", relay="hire", value=job, id=str(job["n"]), timeout=None)
    await actor.do("wait", id=f"crew-{job['n']}")


def observe(client, gateway):
    return {
        "crews": {task.id: client.get(task.id).outcome for task in client.admin.tasks(kind="crew")},
        "hands": sum(client.admin.kinds()["hand"].tasks.values()),
        "worked": {team: [entry.data for entry in client.entries(team)] for team in TEAMS},
        "counters": {team: client.conversation_state(team, "count") or 0 for team in TEAMS},
        "counts": {relay: {cell.key: cell.state["count"] for cell in client.cells(relay, relay)} for relay in RELAYS},
    }


def figures(found):
    return {"tasks started by Cells": len(found["crews"]), "tasks spawned": found["hands"]}


def hands_of(job):
    return range(CREW * job["n"], CREW * (job["n"] + 1))


def check(ops, found):
    inputs = rules.inputs_of(ops, lambda job: f"crew-{job['n']}")
    yield from rules.exactly_once("task", list(found["crews"]), rules.owed(inputs), inputs)
    jobs = {id: inputs[id].value for id in found["crews"] if id in inputs}
    outcomes = {
        id: {"id": id, "status": "completed", "result": 7 + sum(hands_of(job)) + job["n"], "error": None}
        for id, job in jobs.items()
    }
    yield from rules.equal_by_key("the outcome of", found["crews"], outcomes)
    for op in ops:
        if op.ok and op.verb == "wait" and op.result != outcomes.get(op.args["id"]):
            yield f"changed: {op} got {op.result}"
    for team in TEAMS:
        hands = [hand for job in jobs.values() if job["team"] == team for hand in hands_of(job)]
        yield from rules.exactly_once("the entry of hand", found["worked"][team], hands)
        yield from rules.equal(f"the counter of {team}", found["counters"][team], len(hands))
    yield from rules.equal("the number of hands", found["hands"], CREW * len(jobs))
    sizes = Counter(job["team"] for job in jobs.values())
    for relay in RELAYS:
        yield from rules.equal_by_key(f"in {relay}, the count of", found["counts"][relay], sizes)
