import pytest

from support.embedded import refused, states_of, values_of
from support.forms import app_of, parked_cell, status_when
from support.logs import LoggedCell


def in_cents(form, calls=None, **members):
    """Version 2 renames `total` and counts in hundredths."""
    calls = [] if calls is None else calls

    def migrate_state(self, version, data):
        calls.append((version, data))
        return {"cents": data["total"] * 100}

    def migrate_change(self, version, change):
        calls.append((version, change))
        return added(change["args"]["n"] * 100)

    defaults = {"min_readable_schema_version": 1, "migrate_state": migrate_state, "migrate_change": migrate_change}
    members = {name: value for name, value in (defaults | members).items() if value is not None}
    return form.counter(field="cents", schema_version=2, **members)


def added(n):
    return {"name": "added", "args": {"n": n}}


async def with_a_snapshot_of_3(form, serve):
    client = await serve(form.counter(key_by="k", compact_after_bytes=1))
    await client.call("r", {"k": "a", "n": 3})
    await status_when(client, lambda status: status.snapshots)
    return client


def test_each_record_is_judged_by_its_own_version(form):
    cell, calls = LoggedCell(form.counter()), []
    cell.apply(added(1), added(2))
    cell.compact()
    cell.apply(added(4))
    cell.serve(in_cents(form))
    cell.apply(added(5))
    cell.serve(in_cents(form, calls))
    assert cell.live.state.cents == 705
    assert calls == [(1, {"total": 3}), (1, added(4))]
    with refused("schema.too_old"):
        cell.serve(in_cents(form, min_readable_schema_version=None))
    with refused("schema.too_new"):
        cell.serve(form.counter())


async def test_a_migrated_cell_is_snapshotted_at_once_so_the_floor_can_rise(form, serve, embedded):
    client, calls = await with_a_snapshot_of_3(form, serve), []
    await embedded.restart(app_of(form.counter(key_by="k")))
    await client.call("r", {"k": "a", "n": 4})
    await embedded.restart(app_of(in_cents(form, calls, key_by="k")))
    assert await client.call("r", {"k": "a", "n": 5}) == [705]
    assert calls == [(1, {"total": 3}), (1, added(4))]
    await status_when(client, lambda status: status.snapshots == 2)
    await embedded.restart(app_of(form.counter(field="cents", key_by="k", schema_version=2)))
    assert await client.call("r", {"k": "a"}) == [706]


async def test_a_migrated_state_passes_through_state_from_json(form, serve, embedded):
    client = await with_a_snapshot_of_3(form, serve)
    await embedded.restart(app_of(in_cents(form, key_by="k", seed=lambda data: data["cents"] + 1)))
    assert await client.state("r", "node", "a") == {"cents": 301}


UNFIT = {
    "below the floor": ("schema.too_old", "1", {"min_readable_schema_version": None}),
    "no migration": ("schema.migration_refused", "migrate_state", {"migrate_state": None}),
    "it raises": ("schema.migration_refused", "ZeroDivisionError", {"migrate_state": lambda self, v, data: 1 / 0}),
    "it returns nothing": ("schema.migration_refused", "None", {"migrate_state": lambda self, v, data: None}),
    "it does not fit": ("state.unreadable", "total", {"migrate_state": lambda self, v, data: data}),
}


@pytest.mark.parametrize("case", UNFIT)
async def test_a_cell_that_cannot_be_read_is_blocked_until_a_fit_host_connects(form, serve, embedded, case):
    code, word, members = UNFIT[case]
    client = await with_a_snapshot_of_3(form, serve)
    await embedded.stop_hosts()
    await embedded.add_host(app_of(in_cents(form, key_by="k", mailbox_capacity=1, **members)))
    await client.send_many("r", [{"k": "a"}] * 3)
    cell = await parked_cell(client, code)
    assert (cell.key, cell.reason) == ("a", "blocked")
    assert word in cell.error
    with refused(code):
        await client.state("r", "node", "a")
    assert await client.call("r", {"k": "b"}) == [1]
    await embedded.add_host(app_of(in_cents(form, key_by="k")))
    assert await values_of(client, "r") == [3, 1, 301, 302, 303]


async def test_an_old_change_with_no_migration_blocks_its_cell(form, serve, embedded):
    client = await serve(form.counter())
    await client.call("r", {})
    await embedded.restart(app_of(in_cents(form, migrate_change=None)))
    await client.send("r", {})
    assert "migrate_change" in (await parked_cell(client, "schema.migration_refused")).error


async def test_a_field_renamed_with_no_new_version_blocks_its_cell(form, serve, embedded):
    client = await with_a_snapshot_of_3(form, serve)
    await embedded.restart(app_of(form.counter(key_by="k", field="sum")))
    await client.send("r", {"k": "a"})
    assert "total" in (await parked_cell(client, "state.unreadable")).error
    await embedded.restart(app_of(form.counter(key_by="k")))
    assert await values_of(client, "r") == [3, 4]


async def test_old_and_new_hosts_share_a_node_and_an_upgraded_cell_never_goes_back(form, serve, embedded):
    client = await serve(form.counter(key_by="k"))
    inputs = [{"k": n} for n in range(40)]
    await client.send_many("r", inputs)
    await client.drain("r")
    new = await embedded.add_host(app_of(in_cents(form, key_by="k")))
    await client.send_many("r", inputs)
    states = await states_of(client, "r", "node")
    upgraded = [key for key, state in states.items() if state == {"cents": 101}]
    old = [key for key, state in states.items() if state == {"total": 2}]
    assert upgraded and old and len(upgraded + old) == 40
    await embedded.stop_host(new)
    await client.send("r", {"k": upgraded[0]})
    assert (await parked_cell(client, "schema.too_new")).key == upgraded[0]
    assert await client.call("r", {"k": old[0]}) == [3]
    await embedded.add_host(app_of(in_cents(form, key_by="k")))
    assert await client.call("r", {"k": upgraded[0]}) == [103]
