"""What clients and operators ask about runs, and do to them."""

from functools import partial
from itertools import islice

from tasuki_controller.core import keys, pages, records, waits
from tasuki_controller.core.model import Peer, Run, World
from tasuki_controller.core.run_records import Failure, RunRecord, RunStatus, Step, StepKind
from tasuki_controller.core.runs import ledger, notes, starts, views
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import admin_pb2, client_pb2
from tasuki_proto.wire import to_wire


def _need(world: World, relay_name: str, id: str) -> Run:
    relay = starts.steps_relay(world, relay_name)
    [run] = ledger.find(world, relay, [id])
    if run is None:
        raise starts.not_found(relay, id)
    return run


def get(world: World, peer: Peer, request: client_pb2.GetRunRequest) -> None:
    if request.wait and (run := _need(world, request.relay, request.id)).record.status < RunStatus.STUCK:
        waits.add_peer(world, run.key, peer, partial(_show, world, peer))
    else:
        _show(world, peer, *ledger.find(world, starts.steps_relay(world, request.relay), [request.id]))


def _show(world: World, peer: Peer, run: Run | None) -> None:
    json = views.whole(run) if run else b""
    world.reply(peer, views.too_large(json) or client_pb2.GetRunResponse(json=json.decode(errors="replace")))


def cancel(world: World, peer: Peer, request: client_pb2.CancelRunRequest) -> None:
    run = _need(world, request.relay, request.id)
    notes.unwind(world, run, Failure("run.cancelled", "the run was cancelled."))
    world.reply(peer, client_pb2.CancelRunResponse(cancelled=run.record.status != RunStatus.COMPLETED))


def resume(world: World, peer: Peer, request: admin_pb2.ResumeRunRequest) -> None:
    run = _need(world, request.relay, request.id)
    record, nonce = run.record, request.nonce[:32].hex()
    if not (nonce and nonce == record.nonce):
        if record.status != RunStatus.STUCK:
            message = f"run {record.id!r} is {views.STATUS_NAMES[record.status]}. Only a stuck run can be resumed."
            raise TasukiError("run.not_stuck", message)
        if request.skip:
            ledger.append(world, run, Step(StepKind.SKIPPED, world.now_ms, failure=record.stuck))
            record.undone += 1
        record.stuck, record.nonce = None, nonce
        ledger.set_status(world, run, RunStatus.UNWINDING)
        world.stirred_runs[run] = None
    world.reply(peer, admin_pb2.ResumeRunResponse())


def list_page(world: World, peer: Peer, request: admin_pb2.ListRunsRequest) -> None:
    relay, most = starts.steps_relay(world, request.relay), world.tuning.page(request.limit)
    if request.status and request.status not in views.STATUS_NAMES:
        raise TasukiError("request.invalid", f"a run's status is one of {', '.join(views.STATUS_NAMES)}.")
    status = RunStatus(views.STATUS_NAMES.index(request.status)) if request.status else None
    index = b"" if status is None else ledger.index_key(relay, status, "")
    prefix = index or keys.owned(keys.RUN, relay.id)
    last = prefix + request.after.encode() if request.after else b""
    marks = world.store.scan_past(records.Mark, prefix, last, request.descending)
    ids = [key[len(prefix) :].decode() for key, _ in islice(marks, most)]
    found = world.store.need_many(RunRecord, [keys.named(keys.RUN, relay.id, id) for id in ids])
    page, more = pages.take(world, found, _listed_size)
    response = admin_pb2.ListRunsResponse(next=page[-1].id if more or len(ids) == most else "")
    for record in page:
        if status in (None, record.status):
            cause = record.stuck or record.failure
            response.runs.add(
                id=record.id,
                status=views.STATUS_NAMES[record.status],
                started_at_ms=record.started_ms,
                ended_at_ms=record.ended_ms,
                error=cause and to_wire(cause),
            )
    world.reply(peer, response)


def _listed_size(record: RunRecord) -> int:
    cause = record.stuck or record.failure
    return len((record.id + (cause.code + cause.message if cause else "")).encode())
