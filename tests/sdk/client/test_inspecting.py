from support.embedded import collect, dead_letters_of, refused, states_of
from tasuki import App, Ctx, NonRetryable, Relay, Tasklet


async def test_state_is_json_data_and_none_for_an_unknown_cell(client):
    await client.call("sums", {"key": "a", "n": 2})
    assert await client.state("sums", "sum", "a") == {"total": 2}
    assert await client.state("sums", "sum", "b") is None


async def test_cells_are_listed_in_order_of_key(client):
    keys = ["", *"abcdefg", "日本"]
    await client.send_many("sums", [{"key": key, "n": 1} for key in reversed(keys)])
    assert list((await states_of(client, "sums", "sum")).items()) == [(key, {"total": 1}) for key in keys]


async def test_an_unkeyed_node_has_one_cell_whose_key_is_none(client):
    await client.send_many("echo", [1, 2])
    assert await states_of(client, "echo", "echo") == {None: None}


async def test_state_needs_a_host(client, embedded):
    await client.call("sums", {"key": "a", "n": 2})
    await embedded.restart()
    with refused("host.unavailable"):
        await client.state("sums", "sum", "a")
    with refused("host.unavailable"):
        await collect(client.cells("sums", "sum"))


async def test_dead_letters_are_kept_until_redriven_or_dropped(client, summer, embedded, app):
    await client.send_many("sums", [{"key": "a", "n": -n} for n in range(1, 13)])
    await client.drain("sums")
    await embedded.restart(app)
    ids = [letter.id for letter in await dead_letters_of(client, "sums")]
    assert len(ids) == 12
    summer.accepts_negatives = True
    assert await client.redrive("sums", []) == await client.admin.drop_dead_letters("sums", []) == 0
    assert await client.admin.drop_dead_letters("sums", iter(ids[:4])) == 4
    assert await client.redrive("sums", ids[:8]) == 4
    assert await states_of(client, "sums", "sum") == {"a": {"total": -sum(range(5, 9))}}
    assert await client.redrive("sums") == 4
    assert await dead_letters_of(client, "sums") == []
    assert await client.state("sums", "sum", "a") == {"total": -sum(range(5, 13))}


async def test_a_redrive_that_fails_again_ends_with_new_dead_letters(client):
    await client.send_many("sums", [{"key": "a", "n": -1}] * 7)
    await client.drain("sums")
    assert await client.redrive("sums") == 7
    assert [letter.id for letter in await dead_letters_of(client, "sums")] == list(range(8, 15))
    assert await client.admin.drop_dead_letters("sums") == 7


async def test_only_a_held_cell_can_be_released(embedded, connect):
    class Strict(Tasklet, name="strict", on_failure="hold"):
        def run(self, input: int, state: None, ctx: Ctx) -> None:
            raise NonRetryable

    await embedded.start(App(Relay.flow("r", Strict())))
    with refused("cell.not_held"):
        await connect().admin.release_cell("r", "strict", skip=True)
