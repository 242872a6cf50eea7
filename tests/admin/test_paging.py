"""Every list, through the client and the command, with pages smaller than the data."""

import asyncio

import pytest

from support.embedded import collect, refused
from support.errands import Errand, errand, tasks_reach
from support.forms import app_of, status_when
from support.stages import Script
from tasuki import App, SyncClient
from tasuki_controller.core.tuning import Tuning

SMALL = Tuning(page_records=4, search_records=3)
ODD = sorted(["", " ", "-", "--all", "a", "a b", "a/b", "a\nb", "a'", "é", "\x1b[31m", "\uffff", "😀", "z" * 1024])


def flat(pages, field):
    return [row[field] for page in pages for row in page]


async def test_cells_with_odd_keys(embedded, counter, tasuki):
    client, keys = await embedded.start(app_of(counter()), tuning=SMALL), sorted([*ODD, "a\0"])
    await client.send_many("r", [{"k": key} for key in keys])
    await client.drain("r")
    for size in 0, 1, 3:
        assert [cell.key async for cell in client.admin.cells("r", "node", page_size=size)] == keys
    for text in [*keys, "b"]:
        found = [cell.key async for cell in client.admin.cells("r", "node", prefix=text)]
        assert found == [key for key in keys if key.startswith(text)]
        found = [cell.key async for cell in client.admin.cells("r", "node", prefix="a", after=text)]
        assert found == [key for key in keys if key.startswith("a") and key > text]
    for key in keys:
        assert (await client.admin.cell_history("r", "node", key)).state == {"total": 1}
    await client.admin.delete_cell("r", "node", "a\0")
    assert flat(await tasuki.pages("cell", "list", "r", "node", "--limit", 1), "key") == ODD
    assert len((await tasuki("cell", "list", "r", "node", "--all", "--limit", 1)).stdout.split("\n")) == len(ODD) + 2


@pytest.mark.parametrize("tuning", [SMALL, None], ids=["many", "few"])
async def test_cells_by_status(embedded, counter, tuning):
    client = await embedded.start(app_of(counter(schema_version=2)), tuning=tuning)
    keys = [f"{n:02}" for n in range(24)]
    await client.send_many("r", [{"k": key} for key in keys[0::3] + keys[1::3]])
    await client.drain("r")
    await embedded.restart(app_of(counter(on_failure="hold")))
    await client.send_many("r", [{"k": key, "refuse": True} for key in keys[1::3] + keys[2::3]])
    await status_when(client, lambda status: status.parked_cells == 16)
    for status, wanted in {None: keys, "idle": keys[0::3], "blocked": keys[1::3], "held": keys[2::3]}.items():
        assert [cell.key async for cell in client.admin.cells("r", "node", status=status, page_size=3)] == wanted
    with refused("request.invalid", "idle"):
        await collect(client.admin.cells("r", "node", status="asleep"))


async def test_relays_and_dead_letters(embedded, counter, tasuki):
    client = await embedded.start(app_of(counter()), tuning=SMALL)
    for name in "abcdefg":
        await client.create_relay("r", name)
    assert flat(await tasuki.pages("relay", "list", "--limit", 5), "name") == list("abcdefgr")
    for relay in "g", "r":
        await client.send_many(relay, [{"k": "a", "refuse": True}] * 10)
        await client.drain(relay)
    pages = await tasuki.pages("dead", "list", "g", "--limit", 5)
    assert (len(pages), flat(pages, "id")) == (2, list(range(10, 0, -1)))
    assert flat(await tasuki.pages("dead", "list", "r", "--limit", 3, "--oldest-first"), "id") == list(range(1, 11))
    assert (await tasuki("dead", "list", "a")).stdout == ""


async def test_runs(embedded, tasuki):
    client = await embedded.start(Script().chain("ab"), tuning=SMALL)
    inputs = {
        "completed": {},
        "compensated": {"refuse": ["b"]},
        "stuck": {"refuse": ["b", "compensate a"]},
        "running": {"wait": ["a"]},
    }
    runs = {f"{n:02}": list(inputs)[n % 4] for n in range(24)}
    for id, status in runs.items():
        await (client.start_run if status == "running" else client.run)("r", inputs[status], id=id)
    for status in None, "unwinding", *inputs:
        wanted = [id for id in runs if status in (None, runs[id])]
        assert [run.id async for run in client.admin.runs("r", status)] == wanted
        assert [run.id async for run in client.admin.runs("r", status, descending=True, page_size=1)] == wanted[::-1]
    assert flat(await tasuki.pages("saga", "list", "r", "--status", "stuck", "--limit", 4), "id") == list(runs)[-2::-4]
    await tasuki.follow("r", "saga list")


async def test_tasks(embedded, tasuki):
    client = await embedded.start(App(errand(name="unserved")), tuning=SMALL)
    await embedded.stop_hosts()
    await embedded.add_host(App(Errand()))
    inputs = {"completed": {}, "failed": {"fail": "no"}, "waiting": {"sleep": 3600}, "running": {"hang": 1}}
    tasks = {f"{n:02}": [*inputs, "pending"][n % 5] for n in range(30)}
    for id, status in tasks.items():
        await client.start("errand" if status in inputs else "unserved", inputs.get(status, {}), id=id)
    await tasks_reach(client, **dict.fromkeys(inputs, 6))
    filters = [({"status": s}, [s]) for s in [*inputs, "pending", "blocked", "faulted"]]
    filters += [({}, tasks.values()), ({"kind": "errand"}, inputs), ({"kind": "errand", "status": "pending"}, [])]
    for chosen, statuses in filters:
        for descending in False, True:
            wanted = sorted((id for id in tasks if tasks[id] in statuses), reverse=descending)
            for skipped in 0, 2:
                after = wanted[skipped - 1] if skipped and wanted else None
                found = client.admin.tasks(**chosen, descending=descending, after=after, page_size=3)
                assert [task.id async for task in found] == wanted[skipped:], (chosen, descending)
    assert flat(await tasuki.pages("task", "list", "--limit", 7), "id") == list(tasks)[::-1]
    with refused("task.unknown_kind"):
        await collect(client.admin.tasks(kind="x"))
    with refused("request.invalid", "has left this list"):
        await collect(client.admin.tasks(status="pending", after="00", descending=True))

    def blocking():
        with SyncClient(embedded.address) as sync:
            return [[task.id for task in sync.admin.tasks(page_size=size)] for size in (0, 1, 30)]

    assert await asyncio.to_thread(blocking) == [list(tasks)] * 3


async def test_tasks_by_conversation_and_as_a_tree(embedded, tasuki):
    client = await embedded.start(App(Errand()))
    for id in "cab":
        await client.start("errand", {"children": [{"children": [{"sleep": 3600}]}, {}]}, id=id, conversation="talk")
    await tasks_reach(client, waiting=9, completed=3)
    assert flat(await tasuki.pages("task", "list", "--conversation", "talk", "--limit", 2), "id") == list("bac")
    assert flat(await tasuki.pages("task", "list", "--roots", "--oldest-first", "--limit", 2), "id") == list("abc")
    assert await collect(client.admin.tasks(conversation="nobody")) == []
    for limit, depths in {1: [0], 3: [0, 1, 1], 4: [0, 1, 2, 1]}.items():
        tree = await client.admin.task_tree("a", limit=limit)
        assert ([task.depth for task in tree.tasks], tree.more) == (depths, limit < 4)
    assert "There are more" in (await tasuki("task", "tree", "a", "--limit", 2)).stderr
