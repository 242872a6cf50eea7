"""The lines in which tasks wait for a host, and the fairness between conversations.

A line is served in rounds, and a conversation has one task in each. So a task's rank is one more than that of its
conversation's last, or the next round's if that is later. The order is all in the keys, and a line of any length takes
bounded memory. A task keeps its entry while it runs, which is how a restart finds it.
"""

import heapq
from itertools import islice

from tasuki_controller.core import keys, records
from tasuki_controller.core.model import Kind, Line, Task, World
from tasuki_controller.core.task_records import Link, Status
from tasuki_controller.core.tasks import conversations, ledger

FRESH, RESUMED, BLOCKED = range(3)
# Within a round: tasks that share with no others, each conversation's first, and those that were behind another.
_ALONE, _FIRST, _BEHIND = range(3)
_LINES_PER_KIND = 4


def new_lines(kind_id: int) -> list[Line]:
    ids = [kind_id * _LINES_PER_KIND + which for which in (FRESH, RESUMED, BLOCKED)]
    return [Line(id, keys.owned(keys.LINE, id)) for id in ids]


def enter(world: World, task: Task, which: int) -> None:
    """The task is in no line."""
    kind, record = task.kind, task.record
    line, rank, share = kind.lines[which], kind.counters.ranks[which] + 1, _ALONE
    if record.conversation and not record.abort and which != BLOCKED:
        conversation = conversations.of(world, task)
        last, count = conversation.record.queued.get(line.id, (0, 0))
        rank, share = (last + 1, _BEHIND) if last >= rank else (rank, _FIRST)
        conversation.record.queued[line.id] = rank, count + 1
        world.touched_conversations[conversation] = None
    record.line = key = keys.in_line(line.id, rank, share, world.token())
    world.store.batch.writes[key] = records.encode(Link(record.id))
    ledger.set_status(world, task, Status.BLOCKED if which == BLOCKED else Status.PENDING)
    if which != BLOCKED:
        _list(world, line, key, record.id)


def put_back(world: World, task: Task) -> None:
    """It was taken, and is to keep its place."""
    key = task.record.line
    _list(world, task.kind.lines[keys.owner_in(key) % _LINES_PER_KIND], key, task.record.id)
    world.stirred_kinds[task.kind] = None


def _list(world: World, line: Line, key: bytes, id: str) -> None:
    if line.horizon and key >= line.horizon:
        return
    heapq.heappush(line.heap, (key, id))
    if len(line.heap) > 2 * (most := world.tuning.line_tasks):
        line.heap.sort()
        line.horizon = line.heap[most][0]
        del line.heap[most:]


def leave(world: World, task: Task) -> None:
    """The caller gives it its next status. What the heap has of it is passed over later."""
    record = task.record
    if not record.line:
        return
    key, record.line = record.line, b""
    world.store.batch.writes[key] = None
    if record.conversation and (place := keys.place_in(key))[2] != _ALONE:
        conversation = conversations.of(world, task)
        last, count = conversation.record.queued.pop(place[0])
        if count > 1:
            conversation.record.queued[place[0]] = last, count - 1
        world.touched_conversations[conversation] = None


def peek(world: World, line: Line) -> Task | None:
    """The first task that is waiting."""
    heap = line.heap
    while heap or (line.horizon and _refill(world, line)):
        if task := waiting(world, *heap[0]):
            return task
        heapq.heappop(heap)
    return None


def waiting(world: World, key: bytes, id: str) -> Task | None:
    task = ledger.get(world, id)
    return task if task and task.record.line == key and not task.reservation else None


def take(kind: Kind, which: int) -> None:
    """Pass the task that `peek` gave."""
    key, _ = heapq.heappop(kind.lines[which].heap)
    ranks = kind.counters.ranks
    ranks[which] = max(ranks[which], keys.place_in(key)[1])


def _refill(world: World, line: Line) -> bool:
    most = world.tuning.line_tasks
    line.heap += page(world, line, line.horizon, most)
    # One read for them all takes a fraction of the time of one for each.
    ledger.find(world, [id for _, id in line.heap])
    line.horizon = line.heap[-1][0] + b"\0" if len(line.heap) == most else b""
    return bool(line.heap)


def page(world: World, line: Line, start: bytes, most: int, end: bytes = b"") -> list[tuple[bytes, str]]:
    found = world.store.scan(Link, keys.owned(keys.LINE, line.id), start, end)
    return [(key, link.id) for key, link in islice(found, most)]
