import asyncio

from support.embedded import dead_letters_of, refused, values_of
from support.forms import app_of, parked_cell, status_when


async def test_a_full_mailbox_holds_up_its_senders_and_no_other_key(form, serve):
    gate = asyncio.Event()

    async def before(input, ctx):
        if ctx.key == "slow":
            await gate.wait()

    client = await serve(form.counter(cells_for=lambda self, input: input["k"], mailbox_capacity=2, before=before))
    sends = [asyncio.create_task(client.send("r", {"k": "slow"})) for _ in range(10)]
    await status_when(client, lambda status: status.backlog == 10)
    assert await client.call("r", {"k": "other", "n": -1}) == [-1]
    assert not sends[-1].done()
    gate.set()
    await asyncio.gather(*sends)
    assert await values_of(client, "r") == [-1, *range(1, 11)]


async def test_input_with_no_host_spills_until_the_backlog_is_full(form, serve, embedded):
    def app():
        return app_of(form.counter(mailbox_capacity=1), max_backlog_bytes=5000)

    client = await embedded.start(app())
    await embedded.stop_hosts()
    await client.send_many("r", [{}] * 20)
    sending = asyncio.create_task(client.send("r", {"padding": "x" * 6000}))
    await status_when(client, lambda status: status.backlog == 21)
    assert not (await asyncio.wait([sending], timeout=0.1))[0]
    await embedded.add_host(app())
    await sending
    assert await values_of(client, "r") == list(range(1, 22))


async def test_a_held_cell_keeps_its_place_across_a_restart_until_it_is_released(form, serve, embedded):
    def tasklet():
        return form.counter(key_by="k", on_failure="hold", mailbox_capacity=1)

    client = await serve(tasklet())
    await client.send_many("r", [{"k": "a"}, {"k": "a", "n": 100, "refuse": True}, *[{"k": "a"}] * 5])
    await parked_cell(client, "handler.non_retryable")
    await embedded.restart(app_of(tasklet()))
    cell = await parked_cell(client, "handler.non_retryable")
    assert (cell.key, cell.reason) == ("a", "held")
    assert await client.call("r", {"k": "b"}) == [1]
    assert await client.state("r", "node", "a") == {"total": 1}
    with refused("cell.not_held"):
        await client.admin.release_cell("r", "node", "b")
    await client.admin.release_cell("r", "node", "a", skip=True)
    assert [letter.input["n"] for letter in await dead_letters_of(client, "r")] == [100]
    assert await client.state("r", "node", "a") == {"total": 6}
