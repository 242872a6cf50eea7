from support.embedded import dead_letters_of, refused, states_of
from support.forms import ClassForm, ReferenceForm, app_of, status_of
from tasuki import App, Relay


def doubler(form):
    return form.tasklet(lambda self, input, state, ctx: ctx.emit(input * 2), "double")


async def test_registration_reports_every_problem_at_once_and_registers_nothing(embedded):
    form = ReferenceForm()
    twice = Relay.flow("twice", form.counter(cell_keys=["a"]), form.counter(mailbox_capacity=0))
    looped = Relay.flow("looped", form.counter("a"), form.counter("b"))
    # The builder cannot write a cycle, but a host in another language could send one.
    looped._graph.nodes[0].after.add(node="b", port="out")
    codes = ["cells_for_missing", "invalid_setting", "duplicate_node", "cycle", "empty"]
    with refused("topology.cells_for_missing", *(f"topology.{code}" for code in codes)):
        await embedded.start(App(twice, looped, Relay.flow("empty"), Relay.flow("fine", form.counter())))
    with refused("relay.not_found"):
        await embedded.client.send("fine", {})


def test_a_class_reports_its_problems_at_once_where_it_is_defined():
    with refused("topology.invalid_setting", "topology.cells_for_missing", "mailbox_capacity", "max_cells"):
        ClassForm().counter(cell_keys=["a"], mailbox_capacity=0, max_cells=0)


async def test_a_changed_graph_is_accepted_once_no_host_serves_the_old_one(form, serve, embedded):
    client = await serve(form.counter())
    await client.call("r", {})
    with refused("topology.conflict", "version=1"):
        await embedded.add_host(app_of(form.counter(), doubler(form)))
    await embedded.stop_hosts()
    await embedded.add_host(app_of(form.counter(), doubler(form)))
    assert await client.call("r", {}) == [4]


async def test_a_higher_version_replaces_a_served_graph_and_a_lower_one_never_does(form, serve, embedded):
    client = await serve(form.counter())
    await client.create_relay("r", instance="eu")
    await embedded.add_host(app_of(form.counter(), doubler(form), version=2))
    assert await client.call("eu", {}) == [2]
    await embedded.restart(app_of(form.counter(), version=1))
    status = await client.admin.describe_relay("r")
    assert (status.version, {name: node.hosts for name, node in status.nodes.items()}) == (2, {"node": 1, "double": 0})


async def test_a_node_that_holds_data_is_removed_only_after_it_is_dropped(form, serve, embedded):
    client = await serve(form.counter(key_by="k"), doubler(form))
    await client.send_many("r", [{"k": "a"}, {"k": "b", "refuse": True}])
    await client.drain("r")
    await embedded.stop_hosts()
    with refused("topology.node_has_data", "'node'", "1 dead letter.", "`tasuki relay drop-node r node`"):
        await embedded.add_host(app_of(doubler(form)))
    await client.admin.drop_node("r", "node")
    assert await dead_letters_of(client, "r") == []
    await embedded.add_host(app_of(doubler(form)))
    assert await client.call("r", 4) == [8]


async def test_a_node_with_no_data_is_removed_freely(form, serve, embedded):
    client = await serve(form.counter(), doubler(form))
    await client.call("r", {})
    await embedded.restart(app_of(form.counter()))
    assert await client.call("r", {}) == [2]


async def test_a_key_rule_changes_only_after_the_data_is_dropped(form, serve, embedded):
    client = await serve(form.counter(key_by="k"))
    await client.call("r", {"k": "a"})
    await embedded.stop_hosts()
    routed = {"cells_for": lambda self, input: "z"}
    for rule in {"key_by": "j"}, {}, routed:
        with refused("topology.key_rule_changed"):
            await embedded.add_host(app_of(form.counter(**rule)))
    await client.admin.drop_node("r", "node")
    await embedded.add_host(app_of(form.counter(**routed)))
    await client.send("r", {"k": "a"})
    assert await states_of(client, "r", "node") == {"z": {"total": 1}}


async def test_dropping_a_served_node_starts_its_cells_again(form, serve):
    client = await serve(form.counter(key_by="k"))
    await client.call("r", {"k": "a"})
    await client.admin.drop_node("r", "node")
    assert (await status_of(client)).cells == 0
    assert await client.call("r", {"k": "a"}) == [1]


async def test_a_node_with_state_cannot_switch_form(form, serve, embedded):
    client = await serve(form.counter())
    await client.call("r", {})
    other = ReferenceForm() if isinstance(form, ClassForm) else ClassForm()
    with refused("topology.codec_changed"):
        await embedded.add_host(app_of(other.counter()))
