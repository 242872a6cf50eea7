from uuid import UUID

from support.embedded import collect, dead_letters_of, states_of, values_of
from support.forms import app_of, status_of
from tasuki import App, Relay, Remote, Retry


def named_keys(self, input):
    return input["to"]


async def test_a_tasklet_with_no_key_rule_has_one_cell_whose_key_is_none(form, serve):
    keys = []
    client = await serve(form.counter(start=lambda key: keys.append(key) or 0))
    await client.send_many("r", [{"k": "a"}, {"k": "b"}])
    assert await states_of(client, "r", "node") == {None: {"total": 2}}
    assert set(keys) == {None}


async def test_key_by_makes_a_cell_for_each_value(form, serve):
    client = await serve(form.counter(key_by="at.k"))
    await client.send_many("r", [{"at": {"k": key}} for key in ("a", 7, "7", None)])
    assert await states_of(client, "r", "node") == {"a": {"total": 1}, "7": {"total": 2}}
    assert [letter.code for letter in await dead_letters_of(client, "r")] == ["input.bad_key"]


async def test_cells_for_names_one_key_or_none_or_several(form, serve):
    client = await serve(form.counter(cells_for=named_keys))
    assert await client.call("r", {"to": "a"}) == [1]
    assert await client.call("r", {"to": []}) == []
    assert sorted(await client.call("r", {"to": ["a", 7, "7", "é"]})) == [1, 1, 2]
    assert await states_of(client, "r", "node") == {"a": {"total": 2}, "7": {"total": 1}, "é": {"total": 1}}


async def test_a_uuid_key_is_stored_as_text(form, serve):
    client = await serve(form.counter(cells_for=lambda self, input: frozenset([UUID(int=10)])))
    await client.call("r", {})
    assert await client.state("r", "node", UUID(int=10)) == {"total": 1}
    assert list(await states_of(client, "r", "node")) == [str(UUID(int=10))]


async def test_cells_for_keeps_order_across_hosts_and_its_own_retries(form, serve, embedded):
    failed = set()

    def cells_for(self, input):
        if input % 100 == 50 and input not in failed:
            failed.add(input)
            raise OSError
        return [input % 5, "all"]

    def tasklet():
        return form.tasklet(lambda self, n, state, ctx: ctx.emit(n), cells_for=cells_for, retry=Retry(3, 0.001))

    client = await serve(tasklet())
    await embedded.add_host(app_of(tasklet()))
    await client.send_many("r", range(500))
    await client.drain("r")
    seen = {}
    for record in await collect(client.read("r")):
        seen.setdefault(record.key, []).append(record.value)
    assert seen == {"all": list(range(500))} | {str(n): list(range(n, 500, 5)) for n in range(5)}


async def test_what_is_not_a_key_is_a_dead_letter_and_runs_nowhere(form, serve):
    client = await serve(form.counter(cells_for=named_keys))
    await client.send_many("r", [{"to": to} for to in (None, ["a", 1.5], True, "x" * 1025, "b")])
    codes = [letter.code for letter in await dead_letters_of(client, "r")]
    assert sorted(codes) == ["input.bad_key"] * 3 + ["limit.exceeded"]
    assert await states_of(client, "r", "node") == {"b": {"total": 1}}


async def test_static_cells_exist_from_the_start_and_no_others_ever_do(form, serve):
    client = await serve(form.counter(cells_for=named_keys, cell_keys=["a", 22], start=len))
    assert await states_of(client, "r", "node") == {"a": {"total": 1}, "22": {"total": 2}}
    await client.send_many("r", [{"to": ["a", "stray"]}, {"to": 22}])
    [letter] = await dead_letters_of(client, "r")
    assert (letter.code, letter.input) == ("input.bad_key", {"to": ["a", "stray"]})
    assert await states_of(client, "r", "node") == {"a": {"total": 1}, "22": {"total": 3}}


async def test_a_redriven_input_is_routed_again(form, serve, embedded):
    client = await serve(form.counter(cells_for=named_keys, cell_keys=["a"]))
    await client.send("r", {"to": ["a", "b"]})
    await client.drain("r")
    await embedded.restart(app_of(form.counter(cells_for=named_keys, cell_keys=["a", "b"])))
    assert await client.redrive("r") == 1
    assert await states_of(client, "r", "node") == {"a": {"total": 1}, "b": {"total": 1}}


async def test_input_for_a_remote_tasklet_waits_for_its_host_and_is_then_keyed_its_way(form, serve, embedded):
    relay = Relay.flow("r")
    relay.output("out", [relay.add(Remote("routed")), relay.add(Remote("keyed"))])
    client = await embedded.start(App(relay))
    await client.send_many("r", [{"to": "a"}, {"to": "b"}, {"to": "a"}])
    assert (await status_of(client, "routed")).hosts == 0
    await embedded.add_host(App(form.counter("routed", cells_for=named_keys), form.counter("keyed", key_by="to")))
    assert sorted(await values_of(client, "r")) == [1, 1, 1, 1, 2, 2]
    for node in "routed", "keyed":
        assert await states_of(client, "r", node) == {"a": {"total": 2}, "b": {"total": 1}}
