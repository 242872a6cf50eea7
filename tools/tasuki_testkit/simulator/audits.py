"""Looks inside the controller and hosts: their books must balance after any turn, and be empty at the end."""

from tasuki_controller.core import keys, leases, records
from tasuki_controller.core.model import Node, World
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.system import System

# What stays for good, and what stays until it expires.
_LASTING = {
    keys.META,
    keys.RELAY,
    keys.RELAY_COUNTERS,
    keys.DEAD_LETTER,
    keys.SOURCE,
    keys.OUTPUT_COUNTERS,
    keys.NODE_COUNTERS,
    keys.HEAD,
    keys.LOG_RECORD,
    keys.SNAPSHOT_CHUNK,
    keys.WATERMARKS,
    keys.KIND,
    keys.KIND_COUNTERS,
}
_EXPIRING = {keys.INPUT_ID, keys.EXPIRY, keys.SESSION, keys.REPLY, keys.OUTPUT_SEGMENT}
_EXPIRING |= {keys.RUN, keys.RUN_PART, keys.RUN_INDEX}
_EXPIRING |= {keys.TASK, keys.TASK_INDEX, keys.TASK_PART, keys.CONVERSATION, keys.CONVERSATION_PART}


def books_balance(world: World) -> None:
    for host in world.hosts.values():
        for lease in host.leases.values():
            require(lease.open == len(leases.held_by(lease)) > 0, "a lease counts its open runs", lease.token)
            for cell in leases.held_by(lease):
                versions = {cell.head.oldest_version, cell.head.schema_version} - {0}
                is_read = all(version in lease.seat.versions for version in versions)
                require(is_read, "a Cell goes only to a host that reads it", cell.head)
                require(lease.seat.node.cells.get(cell.key) is cell, "a Cell under lease is in memory", cell.key)
        for seat in host.seats.values():
            own = [lease for lease in host.leases.values() if lease.seat is seat]
            inputs = sum(cell.flying for lease in own for cell in leases.held_by(lease))
            held = inputs, sum(lease.bytes for lease in own)
            require((seat.inputs, seat.bytes) == held, "credit matches the leases", seat.inputs, seat.bytes, held)
    for node in world.nodes():
        _node_balances(node)


def _node_balances(node: Node) -> None:
    box = node.inbox
    queued = sorted(seq for cell in node.cells.values() for seq in cell.queue)
    require(queued == sorted(box.bodies), "each routed input is in one mailbox", node.name, queued)
    require(box.bytes == sum(map(len, box.bodies.values())), "an inbox knows its size", node.name)
    waiting = sum(cell.depth for cell in node.cells.values()) + node.counters.next_seq - box.routed_seq - len(box.skip)
    require(node.counters.backlog == waiting, "the backlog is what waits", node.name, node.counters, waiting)
    running = sum(cell.lease is not None for cell in node.cells.values())
    require(node.settings.keyed or running <= node.settings.tasklet.concurrency, "concurrency is a limit", node.name)
    for cell in node.cells.values():
        attended = cell.listed or cell.lease or cell.pauses or cell in node.benched or not node.owners
        require(attended or not cell.depth, "a Cell that can run is listed", node.name, cell.key)


def logs_are_whole(data: dict[bytes, bytes], world: World) -> None:
    """The heads in the store account for every log record and snapshot chunk, and the counters for every head."""
    expected: set[bytes] = set()
    for node in world.nodes():
        prefix = keys.owned(keys.HEAD, node.id)
        heads = {keys.name_in(k): records.decode(records.Head, v) for k, v in data.items() if k.startswith(prefix)}
        stored = data.get(keys.owned(keys.NODE_COUNTERS, node.id))
        counted = records.decode(records.NodeCounters, stored).cells if stored else 0
        require(counted == len(heads), "a node counts its Cells", node.name, counted, list(heads))
        require(not node.settings.dynamic or counted <= node.settings.tasklet.max_cells, "max_cells holds", node.name)
        for key, head in heads.items():
            snapshot = head.snapshot or records.Snapshot()
            numbers = range(snapshot.first_chunk, snapshot.next_chunk + snapshot.staged_chunks)
            chunks = [keys.of_cell(keys.SNAPSHOT_CHUNK, node.id, key, number) for number in numbers]
            log = [keys.of_cell(keys.LOG_RECORD, node.id, key, n) for n in range(head.first_record, head.next_record)]
            require(all(map(data.__contains__, chunks + log)), "a Cell's log is whole", node.name, key, head)
            sizes = (
                sum(len(records.decode(records.Blob, data[each]).data) for each in chunks),
                sum(len(records.decode(records.LogRecord, data[each]).data) for each in log) + len(head.tail),
            )
            require(sizes == (snapshot.size + snapshot.staged_size, head.log_bytes), "a head knows its size", head)
            expected.update(chunks, log)
    orphans = [key for key in data if key[:1] in (keys.LOG_RECORD, keys.SNAPSHOT_CHUNK) and key not in expected]
    require(not orphans, "every log record and snapshot chunk belongs to a Cell", orphans)


def nothing_is_left(system: System) -> None:
    """Once all work is done and every client has gone."""
    assert system.controller.core is not None
    world = system.controller.core.world
    books_balance(world)
    logs_are_whole(system.controller.disk.data, world)
    _tables_are(system, _LASTING | _EXPIRING)
    _empty(
        "the core", world, "sessions", "session_of", "calls", "inspections", "on_close", "runs", "run_bytes", "waits"
    )
    _empty("the core", world, "deadlines", "call_answers")
    for kind in world.kinds.values():
        _empty("a kind", kind, "running", "suspects", "unblocking")
        for line in kind.lines:
            # A shard with no permit does not look at its line, so it has yet to pass over tasks that have left it.
            if world.meta.shards == 1 or any(key in system.controller.disk.data for key, _ in line.heap):
                _empty("a line", line, "heap")
    for relay in world.relays.values():
        _empty("a relay", relay, "joiners", "waiters", "drains")
        for output in relay.outputs.values():
            _empty("an output", output, "followers")
    for host in world.hosts.values():
        _empty(
            "a host's entry",
            host,
            "leases",
            "suspects",
            "culprits",
            "isolated",
            "gathering",
            "reservations",
            "probation",
        )
        for seat in host.seats.values():
            _empty("a seat", seat, "ready")
    for node in world.nodes():
        _empty("a node", node, "parked", "stalled", "drains")
        _empty("a node", node.counters, "backlog", "backlog_bytes")
        _empty("an inbox", node.inbox, "tags", "segments", "segment_bytes", "done_highs", "skip", "senders")
        for cell in node.cells.values():
            _empty("a Cell", cell, "spill", "setback", "blocked", "listed", "pauses", "lease", "strikes", "waiters")
    for process in system.hosts:
        if process.attachment:
            _empty("a host", process.attachment, "is_busy", "_slow", "_logs")
            caches = [served.cache for served in process.attachment._served.values()]
            sizes = sum(state.size for cache in caches for state in cache.states.values())
            require(process.attachment._budget.size == sizes, "a host knows the size of its cache")


def all_has_expired(system: System) -> None:
    assert system.controller.core is not None
    _tables_are(system, _LASTING)
    _empty("the core", system.controller.core.world, "tasks", "conversations")


def _tables_are(system: System, allowed: set[bytes]) -> None:
    if system.scenario.shards > 1:
        allowed = allowed | {keys.CORRESPONDENCE, keys.PERMITS, keys.RETURNED_COUNT}
    residue = [key for key in system.controller.disk.data if key[:1] not in allowed]
    require(not residue, "the store keeps nothing that is no longer needed", residue)


def _empty(owner: str, holder: object, *names: str) -> None:
    for name in names:
        require(not getattr(holder, name), f"{owner} is left with no {name}")
