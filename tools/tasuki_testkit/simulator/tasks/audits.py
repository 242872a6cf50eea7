"""Looks inside between turns: the store and the cache agree, all counts are true, and no work is forgotten."""

from collections import Counter, defaultdict

from tasuki_controller.core import keys, records, task_records
from tasuki_controller.core.machine import Turn
from tasuki_controller.core.model import Conversation, Task, World
from tasuki_controller.core.task_records import ConversationRecord, Status, TaskRecord
from tasuki_controller.core.tasks import kinds
from tasuki_proto.v1 import host_pb2, task_pb2
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.tasks.plan import TaskPlan

# How much a rate limit may make up for an alarm that was late.
_LATENESS_MS = 6


class Limits:
    """Watches what each turn hands to hosts."""

    def __init__(self, plan: TaskPlan) -> None:
        self._kinds = list(plan.kinds.values())
        self._begun: set[int] = set()
        self._last_ms: dict[int, int] = {}

    def hold(self, world: World, turn: Turn) -> None:
        held = Counter(each.task.kind.name for host in world.hosts.values() for each in host.reservations.values())
        for kind in self._kinds:
            require(held[kind.name] <= (kind.max_running or held[kind.name]), "max_running holds", kind, held)
        for _, effect in turn.effects:
            for order in effect.reserves if isinstance(effect, host_pb2.AttachResponse) else ():
                rate = self._kinds[order.kind].max_starts_per_second
                if rate and not (order.more or order.abort or order.number in self._begun):
                    gap_ms = world.now_ms - self._last_ms.get(order.kind, 0)
                    require(gap_ms >= 1000 / rate - _LATENESS_MS, "max_starts_per_second holds", order, gap_ms)
                    self._last_ms[order.kind] = world.now_ms
                    self._begun.add(order.number)


def credits_balance(world: World) -> None:
    held = [each for host in world.hosts.values() for each in host.reservations.values()]
    for reservation in held:
        task = reservation.task
        require(world.tasks.get(task.record.id) is task and task.reservation is reservation, "a task is one object")
        if (conversation := reservation.contending) and not reservation.cancelled:
            is_cached = world.conversations.get(conversation.record.id) is conversation
            require(is_cached and conversation.holder, "someone has the turn that a task waits for", task.record)
    require(all(each in held for each in world.deadlines), "a deadline belongs to a reservation")
    for kind in world.kinds.values():
        require(kind.running == sum(each.task.kind is kind for each in held), "a kind counts what runs", kind.name)
        require(all(len(line.heap) <= 2 * world.tuning.line_tasks for line in kind.lines), "a line keeps to its bound")
        for post in kind.posts:
            own = [each.bytes for each in held if each.post is post]
            credit = post.host.hello.kinds[post.index].slots or kinds.SLOTS, 8 * world.tuning.credit_bytes
            is_right = post.slots >= 0 and (post.slots + len(own), post.bytes + sum(own)) == credit
            require(is_right, "credit matches the reservations", kind.name, post.slots, post.bytes)


def tasks_are_whole(data: dict[bytes, bytes], world: World) -> None:
    tables: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)
    for key, value in data.items():
        tables[key[:1]][key] = value
    tasks = {key[1:].decode(): records.decode(TaskRecord, value) for key, value in tables[keys.TASK].items()}
    conversations = [records.decode(ConversationRecord, value) for value in tables[keys.CONVERSATION].values()]
    in_memory: list[Task | Conversation] = [*world.tasks.values(), *world.conversations.values()]
    for cached in in_memory:
        require(data.get(cached.key) == records.encode(cached.record), "the cache is what is stored", cached.record)
    live = [task for task in tasks.values() if task.status <= Status.COMPLETING]
    owners = {keys.parts(keys.TASK_PART, task.number) for task in tasks.values() if task.has_parts}
    owners |= {keys.parts(keys.CONVERSATION_PART, each.number) for each in conversations}
    strays = [
        key for table in (keys.TASK_PART, keys.CONVERSATION_PART) for key in tables[table] if key[:9] not in owners
    ]
    require(not strays, "every part belongs to a task or a conversation", strays)
    lined = {task.line for task in live if task.status in (Status.PENDING, Status.BLOCKED)}
    require(lined == tables[keys.LINE].keys(), "lines have the tasks that wait for a host", lined, tables[keys.LINE])
    _counts_are_true(world, list(tasks.values()), live, conversations)
    wakeups = [keys.wakeup_in(key) for key in tables[keys.WAKEUP]]
    alarms = {(at_ms, target[1:].decode()) for at_ms, target in wakeups if target.startswith(keys.TASK)}
    expected = {(task.trouble.retry_ms, task.id) for task in live if task.trouble and task.trouble.retry_ms}
    expected |= {
        (task.wait.until_ms, task.id) for task in live if task.wait and task.wait.until_ms and _is_parked(task)
    }
    require(alarms == expected, "wakeups are those of sleeps, timeouts and retries", alarms ^ expected)
    chores = {target[1:].decode() for _, target in wakeups if target.startswith(keys.CHORE)}
    for task in live:
        if task.id not in chores:
            _marks_have_spread(data, task, tasks, live)
        _is_not_overlooked(world, task)


def _is_parked(task: TaskRecord) -> bool:
    return bool(task.wait and not (task.wait.woken or task.abort))


def _counts_are_true(
    world: World, tasks: list[TaskRecord], live: list[TaskRecord], conversations: list[ConversationRecord]
) -> None:
    statuses, children = Counter((task.kind, task.status) for task in live), Counter(task.owner_number for task in live)
    for kind in world.kinds.values():
        counted = [statuses[kind.id, status] for status in Status if status <= Status.COMPLETING]
        require(kind.counters.tasks[: len(counted)] == counted, "a kind counts its tasks", kind.counters, counted)
    for task in tasks:
        require(task.live_children == children[task.number], "a task counts its live children", task)
    members = Counter(task.conversation for task in tasks if task.conversation)
    require(members == Counter({each.id: each.tasks for each in conversations}), "a conversation counts its tasks")
    roots = Counter((task.conversation, task.background) for task in live if not task.owner)
    places = [(task.conversation, keys.place_in(task.line)) for task in live if task.line]
    for each in conversations:
        queued = Counter(line for id, (line, _, share) in places if id == each.id and share)
        told = each.foreground, each.background, {line: count for line, (_, count) in each.queued.items()}
        require(told == (roots[each.id, False], roots[each.id, True], queued), "a conversation counts its roots", each)


def _marks_have_spread(
    data: dict[bytes, bytes], task: TaskRecord, tasks: dict[str, TaskRecord], live: list[TaskRecord]
) -> None:
    doomed: list[TaskRecord] = []
    if task.abort or (task.ending and task.ending.status != Status.COMPLETED):
        doomed = [child for child in live if child.owner_number == task.number]
    elif task.wait and task.wait.kind == task_pb2.NEXT_KIND_WAIT_FAIL_FAST and _is_parked(task):
        part = keys.part(keys.TASK_PART, task.number, task_records.WAIT_VALUE)
        names = records.decode(task_records.Names, task.wait.value or records.decode(records.Blob, data[part]).data)
        targets = [tasks[id] for id in names.names if id in tasks]
        if any(target.ending and target.ending.status != Status.COMPLETED for target in targets):
            doomed = [target for target in targets if target.status <= Status.COMPLETING]
    require(all(each.abort >= max(task.abort, 1) for each in doomed), "marks reach all that they should", task, doomed)


def _is_not_overlooked(world: World, task: TaskRecord) -> None:
    kind, cached = world.kinds_by_id[task.kind], world.tasks.get(task.id)
    if task.status != Status.PENDING or task.trouble or (cached and cached.reservation) or not kind.posts:
        return
    is_limited = kind.spec.max_starts_per_second or kind.running >= (kind.spec.max_running or kind.running + 1)
    is_busy = any(post.slots <= 0 or post.bytes <= 0 for post in kind.posts)
    require(is_limited or is_busy or world.alarms[0][0] <= world.now_ms, "a task that can run is handed out", task)
