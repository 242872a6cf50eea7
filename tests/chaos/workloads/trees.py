"""Trees of tasks. A root listens for signals, limbs spawn, leaves sleep, and a client may abort it all at any point."""

import asyncio
import secrets
from collections import Counter
from dataclasses import dataclass, replace
from datetime import timedelta

from chaos import rules
from chaos.history import wall_ms, witness
from tasuki import Next, RunningTask, Task, phase

NAME, STEPS_PER_SECOND = "trees", 1.5
GROVES = "grove0", "grove1", "grove2", "grove3"
LISTEN_MS = 1500


@dataclass
class Sprig:
    id: str
    depth: int
    words: int
    nap_ms: int


@dataclass
class Listen:
    heard: list[int]
    since_ms: int | None = None


@dataclass
class Grow:
    heard: list[int]
    deaf_from_ms: int | None


@dataclass
class End:
    since_ms: int
    memo: str


def children_of(sprig):
    return [replace(sprig, id=f"{sprig.id}/{n}", depth=sprig.depth - 1, words=0) for n in range(2 * bool(sprig.depth))]


class Limb(Task[Sprig, Listen | Grow | End, int], name="limb"):
    def initial(self, input):
        return Listen([]) if input.words else Grow([], None)

    @phase
    def listen(self, task: RunningTask[Sprig, Listen]):
        heard, since_ms = task.checkpoint.heard, task.checkpoint.since_ms
        witness(NAME, f"{task.id} listen {len(heard)} {since_ms is None}", task.idempotency_key)
        if task.timed_out:
            return Next.goto(Grow(heard, since_ms + LISTEN_MS))
        heard = [*heard, task.signal.payload] if task.signal else heard
        if len(heard) == task.input.words:
            return Next.goto(Grow(heard, None))
        return Next.receive(Listen(heard, wall_ms()), "word", timeout=LISTEN_MS / 1000)

    @phase
    async def grow(self, task: RunningTask[Sprig, Grow]):
        witness(NAME, f"{task.id} grow", task.idempotency_key)
        # A memo must be as stable as a key.
        witness(NAME, f"{task.id} memo", memo := await task.memo("once", secrets.token_hex(8)))
        await asyncio.sleep(task.input.nap_ms / 5000)

        def spread(tx):
            tx.append("grew", task.checkpoint)
            if children := [tx.spawn(Limb, child, id=child.id) for child in children_of(task.input)]:
                return Next.wait(End(0, memo), children)
            return Next.sleep(End(wall_ms(), memo), after=timedelta(milliseconds=task.input.nap_ms))

        return spread

    @phase
    async def end(self, task: RunningTask[Sprig, End]):
        witness(NAME, f"{task.id} end", task.idempotency_key)

        async def count(tx):
            tx.set("count", count := (await tx.get("count", int) or 0) + 1)
            tx.append("completed", {"count": count, "slept_ms": wall_ms() - task.checkpoint.since_ms})
            return Next.complete(count)

        await task.commit(count)

    async def abort(self, task: RunningTask[Sprig]):
        witness(NAME, f"{task.id} abort", task.idempotency_key)
        await asyncio.sleep(0.05)
        return lambda tx: tx.append("aborted") or Next.aborted()


PARTS = [Limb()]


async def step(actor, chance):
    id, grove = f"tree-{actor.serial()}", chance.choice(GROVES)
    sprig = Sprig(id, chance.randint(0, 2), chance.randint(0, 3), chance.randrange(600))
    await actor.submit(chance, "start", kind="limb", input=vars(sprig), id=id, conversation=grove)
    for word in range(sprig.words):
        await asyncio.sleep(chance.choice([0, 0, 0, 0.2, 0.2, LISTEN_MS / 1000]))
        dedupe_id = chance.choice([None, str(word)])
        for _ in range(2 if dedupe_id else 1):
            await actor.do("signal", signal, id=id, word=word, dedupe_id=dedupe_id)
    if chance.random() < 0.4:
        await asyncio.sleep(chance.uniform(0, 0.6))
        await actor.do("abort", id=id)
        await actor.do("get", id=id)
    await actor.do("wait", id=id)
    await actor.do("conversation_state", conversation=grove, name="count")


async def signal(client, id, word, dedupe_id):
    """Gives the time by which it had been accepted."""
    await client.signal(id, "word", word, dedupe_id)
    return wall_ms()


def observe(client, gateway):
    return {
        "statuses": {task.id: task.status for task in client.admin.tasks(kind="limb")},
        "entries": {grove: list(client.entries(grove)) for grove in GROVES},
        "counters": {grove: client.conversation_state(grove, "count") or 0 for grove in GROVES},
    }


def figures(found):
    return Counter(f"tasks in trees {status}" for status in found["statuses"].values())


def check(ops, found):
    inputs, statuses = rules.inputs_of(ops, lambda sprig: sprig["id"]), found["statuses"]
    entries = rules.grouped((entry["task_id"], entry) for each in found["entries"].values() for entry in each)
    asked = rules.grouped((op.args.get("id"), op) for op in ops)
    sprigs = [Sprig(**input.value) for id, input in inputs.items() if id in statuses]
    spawned = []
    for sprig in sprigs:
        grew = any(entry["kind"] == "grew" for entry in entries[sprig.id])
        children = children_of(sprig) if grew else []
        spawned += [child.id for child in children]
        sprigs += [child for child in children if child.id in statuses]
        was_aborted = any(op.verb == "abort" for op in asked[sprig.id.partition("/")[0]])
        yield from check_task(sprig, statuses[sprig.id], entries, was_aborted)
        if grew and sprig.words:
            yield from check_signals(sprig, entries[sprig.id][0]["data"], asked[sprig.id])
    yield from rules.exactly_once("task", list(statuses), rules.owed(inputs) + spawned, inputs)

    for grove, each in found["entries"].items():
        counts = [entry["data"]["count"] for entry in each if entry["kind"] == "completed"]
        yield from rules.equal(f"the run of counts in {grove}", counts, list(range(1, found["counters"][grove] + 1)))
    yield from check_answers(ops, asked, statuses, entries)


def check_task(sprig, status, entries, was_aborted):
    own = entries[sprig.id]
    kinds = [entry["kind"] for entry in own]
    allowed = {"completed": [["grew", "completed"]], "aborted": [["aborted"], ["grew", "aborted"]] * was_aborted}
    if kinds not in allowed.get(status, ()):
        yield f"wrong: {sprig.id} is {status}, with the entries {kinds}"
        return
    if status == "completed" and own[-1]["data"]["slept_ms"] < sprig.nap_ms:
        yield f"early: {sprig.id} slept {own[-1]['data']['slept_ms']} ms of {sprig.nap_ms}"
    for child in children_of(sprig):
        if any(entry["offset"] > own[-1]["offset"] for entry in entries[child.id]):
            yield f"reordered: {sprig.id} was {status} before {child.id} had ended"
        if status == "completed" and "aborted" in [entry["kind"] for entry in entries[child.id]]:
            yield f"wrong: {sprig.id} completed, though its abort had reached {child.id}"


def check_signals(sprig, grew, ops):
    """A signal that was accepted before the root stopped listening must have been heard."""
    signals, deaf_from_ms = [op for op in ops if op.verb == "signal"], grew["deaf_from_ms"]
    must = [op.args["word"] for op in signals if op.ok and (deaf_from_ms is None or op.result < deaf_from_ms)]
    yield from rules.exactly_once(f"to {sprig.id}, signal", grew["heard"], must, [op.args["word"] for op in signals])
    if grew["heard"] != sorted(grew["heard"]):
        yield f"reordered: {sprig.id} heard {grew['heard']}"


def check_answers(ops, asked, statuses, entries):
    reads, facts = [], []
    for op in (op for op in ops if op.ok):
        id = op.args.get("id")
        if op.verb == "conversation_state":
            reads.append((op, op.args["conversation"], op.result or 0))
        elif op.verb == "wait":
            counts = [entry["data"]["count"] for entry in entries[id] if entry["kind"] == "completed"]
            if (op.result["status"], [op.result["result"]]) != (statuses.get(id), counts or [None]):
                yield f"changed: {op} got {op.result}, and {id} is {statuses.get(id)} with {counts}"
            facts.append((op, asked[id][0].args["conversation"], op.result["result"] or 0))
        elif op.verb == "get":
            # It follows an acknowledged abort, which only an earlier outcome can beat.
            task = op.result
            if not (task and (task["outcome"] or (task["abort_requested"] and statuses.get(id) == "aborted"))):
                yield f"lost: the abort of {id}"
    yield from rules.fresh(reads, facts)
