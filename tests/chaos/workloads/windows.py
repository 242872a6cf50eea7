"""Event timers: every kind of window, compared with a batch computation over the accepted order. See `windows_app`."""

from chaos import history, rules
from chaos.history import wall_ms
from support import batch_windows, windows_app
from tasuki import Ctx, Tasklet

NAME, STEPS_PER_SECOND = "windows", 2
LATENESS = 2
RELAY = f"late-{LATENESS}"


class Register(Tasklet, name="register"):
    """One Cell beside the windows, which shows how the clients' events were interleaved."""

    def run(self, input: dict, state: None, ctx: Ctx) -> None:
        ctx.emit(input)


relay = windows_app.relay_for(LATENESS)
relay.output("accepted", relay.add(Register()))
PARTS = [relay]


async def step(actor, chance):
    def event():
        delay = chance.choice([0, 0, 0, 10, 50, 100, 200, 210, 1000])
        return {"id": actor.serial(), "key": f"k{chance.randrange(5)}", "ms": wall_ms() // 10 * 10 - delay}

    await actor.do("send_many", relay=RELAY, values=[event() for _ in range(chance.randint(1, 12))])


def observe(client, gateway):
    client.advance(RELAY, wall_ms() + 60_000)
    windows = batch_windows.observed(client, RELAY)
    return {"windows": windows, "accepted": [record.value for record in client.read(RELAY, "accepted")]}


def figures(found):
    closed = sum(len(found["windows"][name]) for name in ("tumbling", "scattered", "sliding", "sessions", "groups"))
    return {"events": len(found["accepted"]), "windows closed": closed}


def check(ops, found):
    inputs, ids = rules.inputs_of(ops, lambda event: event["id"]), [event["id"] for event in found["accepted"]]
    yield from rules.exactly_once("event", ids, rules.owed(inputs), inputs)
    yield from rules.in_order("event", ids, inputs)
    expected = batch_windows.expected(found["accepted"], LATENESS, windows_app.UNIT_MS)
    for name, rows in history.plain(expected).items():
        if breaches := list(rules.exactly_once(f"in {name},", map(str, found["windows"][name]), map(str, rows))):
            yield from breaches
        elif found["windows"][name] != rows:
            yield f"reordered: the windows of {name}"
