from support.embedded import refused, states_of, values_of
from support.forms import app_of, parked_cell


async def test_an_instance_has_its_own_cells_and_outputs_and_keeps_its_seeds(form, serve, embedded):
    client = await serve(form.counter(key_by="k"))
    for _ in range(2):
        await client.create_relay("r", instance="eu", init_values={"node": {"a": {"total": 10}, 7: {}}})
    assert await client.call("eu", {"k": "a"}) == [11]
    assert await client.call("r", {"k": "a"}) == [1]
    await embedded.restart(app_of(form.counter(key_by="k")))
    assert await states_of(client, "eu", "node") == {"a": {"total": 11}, "7": {"total": 0}}
    assert await values_of(client, "eu") == [11]
    with refused("relay.exists"):
        await client.create_relay("r", instance="eu")


async def test_seeds_pass_through_state_from_json_and_go_with_a_deleted_cell(form, serve):
    client = await serve(form.counter(seed=len))
    await client.create_relay("r", instance="eu", init_values={"node": {None: "four"}})
    await client.send_many("eu", [{"delete": True}, {}])
    assert await values_of(client, "eu") == [5, 1]


async def test_a_seed_is_scratch_for_a_tasklet_with_no_changes(form, serve):
    client = await serve(form.tasklet(lambda self, input, state, ctx: ctx.emit(state), init_state=lambda self, key: 0))
    await client.create_relay("r", instance="eu", init_values={"node": {None: {"rate": 2}}})
    assert await client.call("eu", None) == [{"rate": 2}]


async def test_nothing_is_made_from_a_request_with_a_mistake(form, serve):
    client = await serve(form.counter(cells_for=lambda self, input: "a", cell_keys=["a"]))
    for code, word, init_values in [
        ("node.not_found", "nod", {"nod": {"a": {}}}),
        ("state.unreadable", "totl", {"node": {"a": {"totl": 1}}}),
        ("state.unreadable", "'a'", {"node": {"a": [1]}}),
        ("input.bad_key", "cell_keys", {"node": {"b": {}}}),
    ]:
        with refused(code, word):
            await client.create_relay("r", instance="eu", init_values=init_values)
    with refused("relay.not_found"):
        await client.send("eu", {})
    with refused("relay.not_found"):
        await client.create_relay("nowhere", instance="eu")


async def test_with_no_host_to_try_it_a_misfit_seed_blocks_its_cell(form, serve, embedded):
    client = await serve(form.counter())
    await embedded.stop_hosts()
    await client.create_relay("r", instance="eu", init_values={"node": {None: {"totl": 1}}})
    await client.send("eu", {})
    await embedded.add_host(app_of(form.counter()))
    assert (await parked_cell(client, "state.unreadable", "eu")).key is None


async def test_a_seed_is_migrated_like_a_snapshot(form, serve, embedded):
    client = await serve(form.counter())
    await client.create_relay("r", instance="eu", init_values={"node": {None: {"total": 4}}})
    newer = form.counter(
        field="sum",
        schema_version=2,
        min_readable_schema_version=1,
        migrate_state=lambda self, version, data: {"sum": data["total"]},
    )
    await embedded.restart(app_of(newer))
    assert await client.call("eu", {}) == [5]
