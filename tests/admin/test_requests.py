"""No request stops the controller, whatever it holds and whatever else shares its turn."""

import asyncio
import random

from support.errands import Errand, tasks_reach
from support.forms import ClassForm
from support.stages import Script
from tasuki import App, Relay, Remote, TasukiError
from tasuki_controller.core.tuning import Tuning
from tasuki_proto.v1 import admin_pb2

TEXTS = {
    "relay": ["r", "s", "remote", "r2", "s2"],
    "node": ["node", "a", "b", "far"],
    "key": ["a", "held", "0"],
    "status": ["pending", "running", "waiting", "blocked", "completed", "failed", "held", "stuck"],
    "target": ["r", "s", "s2", "remote", "r/node", "r/node/held", "s/stuck", "s/slow", "s/a/", "t", "call", "errand"],
    "kind": ["errand", "tasuki.call"],
    "conversation": ["talk", "task:call"],
    "output": ["out"],
}
IDS = ["t", "call", "stuck", "slow"]
ODD = ["", "", "\0", "/", "é" * 3000, "\U0010ffff"]


def some_request(kind, dice):
    fields = {}
    for field in kind.DESCRIPTOR.fields:
        if field.type == field.TYPE_STRING:
            is_odd = dice.random() < (0.1 if field.name in ("relay", "node", "target", "id") else 0.6)
            fields[field.name] = dice.choice(ODD if is_odd else TEXTS.get(field.name, IDS))
        elif field.type == field.TYPE_BYTES:
            fields[field.name] = dice.choice([b"", b"", b"T", b"Q", b"\xff" * 9, b"\0"])
        elif field.type == field.TYPE_BOOL:
            fields[field.name] = dice.random() < 0.5
        elif not field.message_type and dice.random() < 0.5:
            fields[field.name] = dice.choice([0, 1, 2, 2**32 - 1])
    return kind(**fields)


async def test_a_mix_of_sound_and_senseless_requests(embedded):
    script, dice = Script(), random.Random(1)
    relays = (
        Relay.flow("r", ClassForm().counter(key_by="k", on_failure="hold")),
        Relay.steps("s", script.stage("a"), script.stage("b", key_by="k")),
        Relay.flow("remote", Remote("far")),
    )
    client = await embedded.start(App(*relays, Errand()), tuning=Tuning(page_records=3, search_records=20))
    await client.send_many("r", [{"k": "a"}, {"k": "held", "refuse": True}])
    await client.run("s", {"k": "a", "refuse": ["b:a", "compensate a"]}, id="stuck")
    await client.start_run("s", {"k": "a", "wait": ["a"]}, id="slow")
    await client.start("errand", {"children": [{}, {"chain": 5}, {"fail": 1}]}, id="t", conversation="talk")
    await client.start("errand", {"call": "remote", "value": 1}, id="call")
    await tasks_reach(client, waiting=8)
    connection = client.operations.connection
    # Compaction would wait for the slow run.
    names = [
        name
        for name in admin_pb2.DESCRIPTOR.services_by_name["AdminService"].methods_by_name
        if name not in ("CompactNode", "Backup")
    ]
    for _ in range(40):
        work = [client.create_relay(name, f"{name}2") for name in "rs"]
        work += [client.send(name, {"k": dice.choice("a0")}) for name in ("r", "r2", "s", "s2")]
        for name in dice.sample(names, len(names)):
            request = some_request(getattr(admin_pb2, f"{name}Request"), dice)
            work.append(connection.ask(getattr(connection.admin, name), request))
        for result in await asyncio.gather(*work, return_exceptions=True):
            if isinstance(result, Exception):
                assert isinstance(result, TasukiError) and not result.code.startswith(("controller.", "storage.")), (
                    result
                )
    await embedded.restart()
    assert (await client.admin.status()).relay_count >= 3
