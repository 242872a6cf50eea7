import asyncio
import time

from support.embedded import dead_letters_of, refused, states_of, values_of
from support.forms import app_of, status_of, status_when


async def test_a_new_key_at_the_cap_is_counted_and_kept_until_there_is_room(form, serve):
    client = await serve(form.counter(key_by="k", max_cells=2))
    await client.send_many("r", [{"k": key} for key in "abcab"])
    assert [(letter.code, letter.key) for letter in await dead_letters_of(client, "r")] == [("cell.limit", "c")]
    assert (await status_of(client)).over_limit == 1
    await client.call("r", {"k": "a", "delete": True})
    await client.redrive("r")
    assert await states_of(client, "r", "node") == {"b": {"total": 2}, "c": {"total": 1}}
    with refused("cell.limit"):
        await client.call("r", {"k": "d"})


async def test_the_cap_applies_to_each_key_from_cells_for(form, serve):
    client = await serve(form.counter(cells_for=lambda self, input: input["to"], max_cells=2))
    await client.send("r", {"to": ["a", "b", "c"]})
    assert [letter.key for letter in await dead_letters_of(client, "r")] == ["c"]
    await client.call("r", {"to": "a", "delete": True})
    await client.redrive("r")
    assert await states_of(client, "r", "node") == {"b": {"total": 1}, "c": {"total": 1}}


async def test_a_deleted_cell_starts_again_and_what_it_emitted_still_leaves(form, serve, embedded):
    client = await serve(form.counter(key_by="k", compact_after_bytes=1))
    await client.send_many("r", [{"k": "a", "delete": n % 3 == 2} for n in range(7)] + [{"k": "b", "delete": True}])
    assert sorted(await values_of(client, "r")) == [1, 1, 1, 1, 2, 2, 3, 3]
    await embedded.restart(app_of(form.counter(key_by="k")))
    assert await states_of(client, "r", "node") == {"a": {"total": 1}}
    assert await client.state("r", "node", "b") is None


async def test_an_attempt_that_fails_deletes_nothing(form, serve):
    client = await serve(form.counter())
    await client.send_many("r", [{}, {"delete": True, "refuse": True}, {}])
    assert await values_of(client, "r") == [1, 2]


async def test_deleting_a_static_cell_resets_it(form, serve):
    client = await serve(form.counter(cells_for=lambda self, input: "a", cell_keys=["a"]))
    await client.send_many("r", [{}, {"delete": True}])
    assert await states_of(client, "r", "node") == {"a": {"total": 0}}


async def test_the_sweep_deletes_idle_cells_and_not_one_with_input(form, serve):
    gate = asyncio.Event()

    async def before(input, ctx):
        if input.get("wait"):
            await gate.wait()

    client = await serve(form.counter(key_by="k", idle_ttl_seconds=1, before=before))
    await client.send_many("r", [{"k": "busy"}, {"k": "busy", "wait": True}])
    began = time.time()
    await client.call("r", {"k": "idle"})
    await status_when(client, lambda status: status.expired)
    assert time.time() - began > 0.9
    assert await client.state("r", "node", "idle") is None
    gate.set()
    await client.send("r", {"k": "idle"})
    assert sorted(await values_of(client, "r")) == [1, 1, 1, 2]
