"""What must be known of a whole store before it is split, and whether it can be.

This grows only with what a controller keeps in memory too: relays, kinds, and calls that have fanned out.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

from tasuki_controller.core import keys, records
from tasuki_controller.core.store import Store
from tasuki_controller.core.task_records import TaskRecord
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of, shard_of_conversation

_CALLS_NAMED = 5


class Plan:
    def __init__(self, store: Store, shards: int) -> None:
        """Raises if the store cannot be split that many ways."""
        self.shards = shards
        # By the id of a relay, a node or an output, its shard. One that has been deleted has none.
        self.homes: dict[int, int] = {}
        for _, relay in store.scan(records.RelayRecord, keys.RELAY):
            stages = [id for node in relay.nodes.values() for id in (node.id, node.routed_id) if id]
            self.homes |= dict.fromkeys([relay.id, *relay.outputs.values(), *stages], shard_of(relay.name, shards))
        # By shard, kind and status.
        self.tasks: Counter[tuple[int, int, int]] = Counter()
        self._count_tasks(store)
        # A call's parts do not name its relay, so they go where its inputs are.
        self.calls: defaultdict[tuple[bytes, int], set[int]] = defaultdict(set)
        if callers := {(part.session, part.ticket) for _, part in store.scan(records.CallPart, keys.CALL_PART)}:
            for node, tag in _tags(store):
                if (tag.session, tag.ticket) in callers and node in self.homes:
                    self.calls[tag.session, tag.ticket].add(self.homes[node])

    def shard_of_task(self, task: TaskRecord) -> int:
        """A task's owner, and all that it waits on, are in its conversation."""
        if task.conversation:
            return shard_of_conversation(task.conversation, self.shards)
        return shard_of(task.id, self.shards)

    def _count_tasks(self, store: Store) -> None:
        parted, named = 0, []
        for _, task in store.scan(TaskRecord, keys.TASK):
            shard = self.shard_of_task(task)
            self.tasks[shard, task.kind, task.status] += 1
            if task.relay and not task.ending and shard_of(task.relay, self.shards) != shard:
                parted += 1
                if parted <= _CALLS_NAMED:
                    named.append(f"task {task.owner!r} is calling relay {task.relay!r}")
        if parted:
            more = f"; and {parted - len(named):,} more" if parted > len(named) else ""
            raise TasukiError(
                "import.cannot_split",
                f"with {self.shards} shards, a call would be parted from its caller: {'; '.join(named)}{more}. "
                "Serve the directory as before until those calls are answered, or abort those tasks.",
            )


def _tags(store: Store) -> Iterator[tuple[int, records.Tag]]:
    """Of every stored input, each with its node."""
    for key, segment in store.scan(records.Segment, keys.INBOX_SEGMENT):
        yield from ((keys.owner_in(key), tag) for tag in segment.tags.values())
    for key, chunk in store.scan(records.Chunk, keys.SPILL_CHUNK):
        yield from ((keys.owner_in(key), tag) for tag in chunk.tags.values())
    for key, held in store.scan(records.Held, keys.HELD):
        yield from ((keys.owner_in(key), tag) for *_, tag, _ in held.inputs if tag)
