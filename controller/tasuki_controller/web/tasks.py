"""Starting, reading, aborting and signalling tasks."""

from typing import Any

from aiohttp import web

from tasuki_controller.web import bodies
from tasuki_controller.web.parameters import BACKGROUND, CONVERSATION, FORCE, KEY, TIMEOUT, WAIT
from tasuki_controller.web.routing import Backend, path_of, reply, within
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import client_pb2 as pb


async def start(backend: Backend, request: web.Request) -> web.Response:
    """Start a task. Answers when it is on disk."""
    id, _ = await _begin(backend, request, pb.VERB_START_TASK)
    return reply({"id": id}, 202, path_of("tasks", id))


async def execute(backend: Backend, request: web.Request) -> web.Response:
    """Start a task, and answer with its outcome, whatever that is."""
    _, [outcome] = await _begin(backend, request, pb.VERB_EXECUTE)
    return reply(outcome)


async def _begin(backend: Backend, request: web.Request, verb: pb.Verb.ValueType) -> tuple[str, list[bytes]]:
    id, seconds = KEY.of(request) or new_id(), TIMEOUT.of(request)
    fields: dict[str, Any] = {"conversation": CONVERSATION.of(request), "background": BACKGROUND.of(request)}
    answer = backend.session.submit(verb, await bodies.value(request), id, kind=request.match_info["kind"], **fields)
    return id, await within(seconds, answer, f"task {id!r}")


async def get(backend: Backend, request: web.Request) -> web.Response:
    """Read a task."""
    id, wait, seconds = request.match_info["id"], WAIT.of(request), TIMEOUT.of(request)
    found = await within(seconds, backend.answer(pb.GetTaskRequest(id=id, wait=wait)), f"task {id!r}")
    if not found.json:
        raise TasukiError("task.not_found", f"there is no task {id!r:.200}, or it has passed its retention.")
    return reply(found.json.encode())


async def abort(backend: Backend, request: web.Request) -> web.Response:
    """Mark a task, and all that it owns, to be aborted."""
    await backend.answer(pb.AbortTaskRequest(id=request.match_info["id"], force=FORCE.of(request)))
    return reply({}, 202)


async def signal(backend: Backend, request: web.Request) -> web.Response:
    """Send a task a signal. An empty body is the payload `null`."""
    id, name, key = request.match_info["id"], request.match_info["name"], KEY.of(request)
    payload = await bodies.value(request, b"null")
    [delivered] = await backend.session.submit(pb.VERB_SIGNAL, payload, id, name=name, dedupe_id=key)
    return reply({"delivered": delivered == b"true"})
