"""Lists tasks, and reads trees of them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from tasuki_controller.core import keys
from tasuki_controller.core.model import Kind, Peer, Task, World
from tasuki_controller.core.task_records import CHILD, ROOT, Link, Status
from tasuki_controller.core.tasks import conversations, deadlines, kinds, ledger, lines, reservations, views
from tasuki_proto.errors import TasukiError
from tasuki_proto.tracebacks import headline
from tasuki_proto.v1 import admin_pb2 as pb

_TREE_TASKS = 200
_ERROR_CHARACTERS = 300
_STATUSES = ["running", *views.STATUS_NAMES]


def list_page(world: World, peer: Peer, request: pb.ListTasksRequest) -> None:
    """A filter with no index looks at a bounded number of tasks, so a page takes no longer when there are many."""
    if request.status and request.status not in _STATUSES:
        raise TasukiError("request.invalid", f"a task's status is one of {', '.join(_STATUSES)}.")
    kind = world.kinds.get(request.kind) or kinds.named(world, request.kind) if request.kind else None
    most, response, found = world.tuning.page(request.limit), pb.ListTasksResponse(), list[tuple[Task, int]]()
    candidates = _candidates(world, request) if _may_have(world, kind, request) else iter(())
    # Every page looks at this many at least, so they are loaded in one read.
    first = list(islice(candidates, most))
    ledger.find(world, [id for _, id in first])
    for looked, (key, id) in enumerate(chain(first, candidates), 1):
        task = ledger.need(world, id)
        is_wanted = request.status in ("", views.status(task)) and kind in (None, task.kind)
        if is_wanted and not (request.roots and task.record.owner):
            found.append((task, 0))
        if len(found) >= most or looked >= world.tuning.page_records:
            response.next = key
            break
    response.tasks.extend(_summaries(world, found))
    world.reply(peer, response)


def _may_have(world: World, kind: Kind | None, request: pb.ListTasksRequest) -> bool:
    """Saves a search through every task, where the counters show that it would find none."""
    statuses = [Status[request.status.upper()]] if request.status in views.STATUS_NAMES else list(Status)
    return any(each.counters.tasks[s] for each in ([kind] if kind else world.kinds.values()) for s in statuses)


def _candidates(world: World, request: pb.ListTasksRequest) -> Iterator[tuple[bytes, str]]:
    """From the narrowest index that has all the tasks asked for. A task's own record reads as a `Link` too."""
    # A turn writes its tasks last.
    ledger.write(world)
    after, descending = request.after, request.descending
    if request.conversation:
        conversation = conversations.find(world, request.conversation)
        prefixes = [conversations.part(conversation, ROOT)] if conversation else []
    elif request.status == "running":
        running = (each.task for host in world.hosts.values() for each in host.reservations.values())
        after = keys.TASK + request.after_id.encode() if request.after_id else after
        found = sorted(((task.key, task.record.id) for task in running), reverse=descending)
        return (pair for pair in found if not after or (pair[0] < after if descending else pair[0] > after))
    elif request.status in ("pending", "blocked"):
        which = [lines.BLOCKED] if request.status == "blocked" else [lines.FRESH, lines.RESUMED]
        chosen = [kind for kind in world.kinds.values() if request.kind in ("", kind.name)]
        prefixes = sorted(
            (keys.owned(keys.LINE, k.lines[each].id) for k in chosen for each in which), reverse=descending
        )
    elif request.status and (status := Status[request.status.upper()]) > Status.COMPLETED:
        prefixes = [keys.task_index(status)]
    else:
        prefixes = [keys.TASK]
    if request.after_id and prefixes:
        after = _key_in(world, prefixes, request.after_id)
    left = [p for p in prefixes if not after or after.startswith(p) or (p < after if descending else p > after)]
    scans = (world.store.scan_past(Link, p, after if after.startswith(p) else b"", descending) for p in left)
    return ((key, link.id) for key, link in chain.from_iterable(scans))


def _key_in(world: World, indexes: list[bytes], id: str) -> bytes:
    if (index := indexes[0]).startswith((keys.TASK, keys.TASK_INDEX)):
        return index + id.encode()
    record = ledger.need(world, id).record
    if not index.startswith(keys.LINE):
        return index + record.ordinal.to_bytes(8)
    if not record.line.startswith(tuple(indexes)):
        message = f"task {id!r} has left this list, so it marks no place in it. Start again, or list all at once."
        raise TasukiError("request.invalid", message)
    return record.line


def _summaries(world: World, tasks: Iterable[tuple[Task, int]]) -> Iterator[pb.TaskSummary]:
    """Of tasks with their depths."""
    room = 16 * world.tuning.page_bytes
    for task, depth in tasks:
        checkpoint = reservations.checkpoint_of(world, task) if room > 0 else task.record.checkpoint or b""
        room -= len(checkpoint)
        yield _summary(task, depth, deadlines.tag_of(checkpoint) or "")


def _summary(task: Task, depth: int, phase: str) -> pb.TaskSummary:
    record, trouble = task.record, task.record.trouble
    found = pb.TaskSummary(
        id=record.id,
        kind=task.kind.name,
        status=views.status(task),
        conversation_id=conversations.id_of(task),
        owner=record.owner or None,
        abort_requested=record.abort > 0,
        started_at_ms=record.started_ms,
        ended_at_ms=(record.ending.at_ms or None) if record.ending else None,
        phase=phase[:_ERROR_CHARACTERS],
        children=record.children,
        live_children=record.live_children,
        depth=depth,
    )
    if cause := record.ending.error if record.ending else (trouble.blocked or trouble.error) if trouble else None:
        found.error.code, found.error.message = cause.code, headline(cause.message)[:_ERROR_CHARACTERS]
    return found


def read_tree(world: World, peer: Peer, request: pb.ReadTaskTreeRequest) -> None:
    top, room = ledger.need(world, request.id), world.tuning.page(request.limit or _TREE_TASKS) - 1
    below, unread, response = dict[Task, list[Task]](), deque([top]), pb.ReadTaskTreeResponse()
    while unread:
        task = unread.popleft()
        # Children that have expired leave gaps, so this scans instead of asking for each.
        links = world.store.scan(Link, ledger.part(task, CHILD)) if task.record.children else ()
        ids = [link.id for _, link in islice(links, room + 1)]
        response.more |= len(ids) > room
        below[task] = list(filter(None, ledger.find(world, ids[:room])))
        room -= len(below[task])
        unread += below[task]
    response.tasks.extend(_summaries(world, _depth_first(top, below)))
    world.reply(peer, response)


def _depth_first(top: Task, below: dict[Task, list[Task]]) -> Iterator[tuple[Task, int]]:
    stack = [(top, 0)]
    while stack:
        task, depth = stack.pop()
        yield task, depth
        stack += [(child, depth + 1) for child in reversed(below[task])]
