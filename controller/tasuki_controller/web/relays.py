"""Inputs for relays, and the runs of steps relays."""

from contextlib import aclosing

from aiohttp import web

from tasuki_controller.web import bodies
from tasuki_controller.web.parameters import CALL_TIMEOUT, DEADLINE, KEY, OUTPUT, RUN_WAIT, TIMEOUT, WAIT
from tasuki_controller.web.routing import Backend, path_of, reply, within
from tasuki_proto.errors import TasukiError
from tasuki_proto.ids import new_id
from tasuki_proto.v1 import admin_pb2
from tasuki_proto.v1 import client_pb2 as pb


async def send(backend: Backend, request: web.Request) -> web.Response:
    """Send one input, or many as JSON Lines. Answers when they are on disk and their mailboxes have room."""
    relay, id, seconds = request.match_info["relay"], KEY.of(request), TIMEOUT.of(request)
    if request.content_type in bodies.LINES_TYPES:
        return reply({"accepted": await _send_lines(backend, request, relay, id, seconds)}, 202)
    accepted = backend.session.submit(pb.VERB_SEND, await bodies.value(request), id, relay=relay)
    await within(seconds, accepted, f"relay {relay!r}")
    return reply(b'{"accepted":1}', 202)


async def _send_lines(backend: Backend, request: web.Request, relay: str, key: str, seconds: float | None) -> int:
    """Nothing more is read until a batch has been accepted, which carries backpressure to the sender."""
    count = 0
    try:
        async with aclosing(bodies.lines(request)) as batches:
            async for batch in batches:
                ids = [f"{key}:{number}" for number in range(count, count + len(batch))] if key else []
                await within(seconds, backend.session.send_many(relay, batch, ids), f"relay {relay!r}")
                count += len(batch)
    except TasukiError as error:
        raise TasukiError(error.code, f"{error.message} Inputs accepted before this: {count:,}.") from None
    if not count:
        # A wrong name is an error even with nothing to send.
        await backend.answer(admin_pb2.DescribeRelayRequest(relay=relay))
    return count


async def call(backend: Backend, request: web.Request) -> web.Response:
    """Send one input, and answer with the list of values that it causes."""
    relay, id, output = request.match_info["relay"], KEY.of(request), OUTPUT.of(request)
    seconds = CALL_TIMEOUT.of(request)
    answer = backend.session.submit(pb.VERB_CALL, await bodies.value(request), id, relay=relay, output=output)
    return reply(b"[%b]" % b",".join(await within(seconds, answer, f"relay {relay!r}", "call.timeout")))


async def run(backend: Backend, request: web.Request) -> web.Response:
    """Start a run of a steps relay, and answer with its outcome, whatever that is."""
    relay, id, wait = request.match_info["relay"], KEY.of(request) or new_id(), RUN_WAIT.of(request)
    verb, seconds, deadline = pb.VERB_RUN if wait else pb.VERB_START_RUN, TIMEOUT.of(request), DEADLINE.of(request)
    answer = backend.session.submit(verb, await bodies.value(request), id, relay=relay, deadline_seconds=deadline)
    values = await within(seconds, answer, f"run {id!r}")
    return reply(values[0]) if wait else reply({"id": id}, 202, path_of("relays", relay, "runs", id))


async def get_run(backend: Backend, request: web.Request) -> web.Response:
    """Read a run."""
    relay, id = request.match_info["relay"], request.match_info["id"]
    question, seconds = pb.GetRunRequest(relay=relay, id=id, wait=WAIT.of(request)), TIMEOUT.of(request)
    found = await within(seconds, backend.answer(question), f"run {id!r}")
    if not found.json:
        raise TasukiError("run.not_found", f"relay {relay!r} has no run {id!r:.200}, or it has passed its retention.")
    return reply(found.json.encode())


async def cancel_run(backend: Backend, request: web.Request) -> web.Response:
    """Have a run undone, unless it has completed."""
    done = await backend.answer(pb.CancelRunRequest(relay=request.match_info["relay"], id=request.match_info["id"]))
    return reply({"cancelled": done.cancelled})
