"""What becomes of a task whose handler is over without having parked it or ended it."""

from tasuki_controller.core import wakeups
from tasuki_controller.core.backoff import Backoff
from tasuki_controller.core.model import Host, Reservation, World
from tasuki_controller.core.task_records import Cause, Status
from tasuki_controller.core.tasks import deadlines, ledger, lifecycle, lines, messages, reservations
from tasuki_proto import limits

FATAL_DEATHS = 5


def after_return(world: World, reservation: Reservation, error: Cause | None = None, *, final: bool = False) -> bool:
    """Returns whether the next phase is to run, under the same reservation."""
    is_moved = reservation.post.host.draining or reservation.cancelled
    if reservation.progressed and not (is_moved or error or reservation.aborting):
        enter_next(world, reservation)
        return True
    reservations.end(world, reservation)
    if is_moved:
        _move(world, reservation)
    elif error:
        _fail(world, reservation, error, final=final)
    elif reservation.aborting:
        message = "the abort handler returned without an outcome. Have it return Next.aborted()."
        fault(world, reservation, Cause("task.no_outcome", message))
    else:
        message = (
            "the handler returned with the checkpoint that it entered with. Return a Next; a loop keeps a counter in "
            "its checkpoint."
        )
        fault(world, reservation, Cause("task.no_progress", message))
    return False


def enter_next(world: World, reservation: Reservation) -> None:
    reservation.entered, reservation.progressed = reservations.checkpoint_of(world, reservation.task), False
    deadlines.enter(world, reservation)


def _move(world: World, reservation: Reservation) -> None:
    if reservation.cancelled:
        lifecycle.await_children(world, reservation.task)
    else:
        lines.leave(world, reservation.task)
        lines.enter(world, reservation.task, lines.RESUMED)


def fault(world: World, reservation: Reservation, error: Cause) -> None:
    task = reservation.task
    if task.kind.counters.tasks[Status.FAULTED].bit_count() <= 1:
        # Ever more rarely, as one bug tends to fault many.
        world.notices.append(f"task {task.record.id!r} of kind {task.kind.name!r} has faulted: {error.code}")
    lifecycle.decide(world, task, Status.FAULTED, error=error)


def _fail(world: World, reservation: Reservation, error: Cause, *, final: bool) -> None:
    task, phase = reservation.task, deadlines.phase_of(reservation)
    trouble = ledger.trouble(world, task)
    trouble.attempts += 1
    if final or trouble.attempts >= phase.retry_attempts:
        fault(world, reservation, error)
        return
    backoff = Backoff(phase.retry_attempts, phase.retry_initial_seconds, phase.retry_max_seconds)
    trouble.error = Cause(error.code, error.message[: limits.ERROR_CHARACTERS])
    trouble.retry_ms = backoff.next_ms(trouble.attempts, task.key, world.now_ms)
    if reservation.progressed and not reservation.aborting:
        # What runs next is another checkpoint's first attempt.
        trouble.attempts = 0
    lines.leave(world, task)
    ledger.set_status(world, task, Status.WAITING)
    wakeups.add(world, trouble.retry_ms, task.key)
    world.meters.count("tasks.retries", (task.kind.name,))


def unfit(world: World, reservation: Reservation, cause: Cause) -> None:
    """The host cannot read the task. Another may, and if none can, that is found when its turn comes again."""
    task = reservation.task
    reservations.end(world, reservation)
    if reservation.cancelled:
        _move(world, reservation)
        return
    trouble, present = ledger.trouble(world, task), {post.token for post in task.kind.posts}
    trouble.refusals = [token for token in trouble.refusals if token in present] + [reservation.post.token]
    trouble.blocked = cause
    lines.leave(world, task)
    lines.enter(world, task, lines.RESUMED)


def time_out(world: World) -> None:
    for reservation in deadlines.passed(world):
        was_marked, seconds = reservation.cancelled, deadlines.phase_of(reservation).timeout_seconds
        messages.cancel(world, reservation, abort=False)
        world.meters.count("tasks.leases.lost", (reservation.task.kind.name,))
        reservations.end(world, reservation)
        if was_marked:
            _move(world, reservation)
        else:
            message = f"the handler ran for more than {seconds:g} s. Make it return, or raise timeout_seconds."
            _fail(world, reservation, Cause("handler.timeout", message), final=False)


def host_gone(world: World, host: Host) -> None:
    """Unless it was draining, what it ran may be what killed it."""
    for reservation in host.reservations.values():
        # Or the turn would be passed to it.
        if reservation.contending and reservation.contending.holder is not reservation:
            reservation.contending = None
    for reservation in list(host.reservations.values()):
        task = reservation.task
        reservations.end(world, reservation)
        world.meters.count("tasks.leases.lost", (task.kind.name,))
        if host.draining or reservation.cancelled:
            _move(world, reservation)
            continue
        trouble = ledger.trouble(world, task)
        trouble.deaths, trouble.killed_version = trouble.deaths + 1, reservation.post.version
        if trouble.deaths < FATAL_DEATHS:
            _move(world, reservation)
            continue
        message = (
            f"{FATAL_DEATHS} hosts died while running this task, and it made no progress. Look for a crash, an exit "
            "or exhausted memory in their logs; then call client.admin.retry_task, deploy a new version, or abort it."
        )
        lifecycle.block(world, task, Cause("host.died", message))
