from urllib.parse import quote

import pytest

from support.web import failure


async def test_execute_answers_with_the_outcome(api):
    outcome = {"id": "t", "status": "completed", "result": [1]}
    for _ in range(2):
        assert await api.post("/v1/kinds/same/execute", [1], key="t") == (200, outcome)
    assert failure(await api.post("/v1/kinds/same/execute", [2], key="t")) == (409, "input.id_conflict")
    status, failed = await api.post("/v1/kinds/same/execute", "fail")
    assert (status, failed["status"]) == (200, "failed")


async def test_a_task_is_started_signalled_and_awaited(api):
    status, started = await api.post("/v1/kinds/listener/start?conversation=c%2F1&background=true", None)
    path = f"/v1/tasks/{started['id']}"
    _, task = await api.get(path)
    assert (status, task["conversation_id"], task["background"], task["outcome"]) == (202, "c/1", True, None)
    assert await api.post(f"{path}/signals/a%2fb", {"x": 1}, key="s") == (200, {"delivered": True})
    assert (await api.get(f"{path}?wait=true"))[1]["outcome"]["result"] == {"x": 1}
    assert await api.post(f"{path}/signals/go") == (200, {"delivered": False})


@pytest.mark.parametrize(("query", "status"), [("", "aborted"), ("?force=true", "orphaned")])
async def test_a_task_is_aborted(api, query, status):
    if query:
        await api.embedded.stop_hosts()
    await api.post("/v1/kinds/listener/start", 1, key="t")
    assert await api.post(f"/v1/tasks/t/abort{query}") == (202, {})
    assert (await api.get("/v1/tasks/t?wait=true"))[1]["status"] == status


async def test_odd_ids_work_percent_encoded(api):
    for id in "a/b/abort", "%2F", "100%", "{x}", "a b+c?d#e", "襷😀", "..", '"<i>";', "x" * 1024:
        async with api.open("POST", "/v1/kinds/listener/start", key=id, data="1") as response:
            assert await response.json() == {"id": id}
        assert (await api.get(response.headers["Location"]))[1]["id"] == id
    id = "a\r\nSet-Cookie: b\0"
    await api.post("/v1/rpc/StartTask", {"kind": "listener", "json": "1", "id": id})
    assert await api.post(f"/v1/tasks/{quote(id)}/signals/go") == (200, {"delivered": True})
    assert (await api.get(f"/v1/tasks/{quote(id)}?wait=true"))[1]["outcome"]["id"] == id


async def test_tasks_that_are_not_there(api):
    assert failure(await api.post("/v1/kinds/missing/start", 1)) == (404, "task.unknown_kind")
    for method, path in ("GET", ""), ("GET", "?wait=true"), ("POST", "/abort"), ("POST", "/signals/go"):
        assert failure(await api.ask(method, f"/v1/tasks/x{path}")) == (404, "task.not_found")
