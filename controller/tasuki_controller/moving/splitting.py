"""Divides a store's records among shards, by the placement rule.

Idempotency keys are made of the store's id, with a node's id or a token. Every shard keeps the store's id, so that
unfinished work keeps its keys. Each takes new ids and epochs from a range of its own, so that new work shares none.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from tasuki_controller.core import keys, records
from tasuki_controller.core.records import decode, encode
from tasuki_controller.core.store import Storage, Store
from tasuki_controller.core.task_records import ConversationRecord, KindCounters, Link, Status, TaskRecord
from tasuki_controller.moving.plan import Plan
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of, shard_of_conversation
from tasuki_proto.v1 import topology_pb2

# A shard, a key and a value.
Placed = Iterator[tuple[int, bytes, bytes]]

# The ids of a kind's lines are four times its own, in 32 bits. An epoch is the top 24 bits of a token.
_IDS, _EPOCHS = 2**30, 2**24


class Split:
    def __init__(self, source: Storage, shards: int) -> None:
        """Raises if the store cannot be split that many ways."""
        self._source, self._store, self._shards = source, Store(source), shards
        self._plan = Plan(self._store, shards)

    def place(self, key: bytes, value: bytes) -> Placed:
        if (rule := RULES.get(key[:1])) is None:
            message = f"the store has a table {key[:1]!r} that this release cannot split. Import it with one shard."
            raise TasukiError("import.cannot_split", message)
        return rule(self, key, value)

    def _meta(self, key: bytes, value: bytes) -> Placed:
        meta = decode(records.Meta, value)
        ids, epochs = (_IDS - meta.last_id) // self._shards, (_EPOCHS - meta.epoch) // self._shards
        for shard in range(self._shards):
            last_id, epoch = meta.last_id + shard * ids, meta.epoch + shard * epochs
            yield shard, key, encode(replace(meta, shard=shard, shards=self._shards, last_id=last_id, epoch=epoch))

    def _relay(self, key: bytes, value: bytes) -> Placed:
        relay = decode(records.RelayRecord, value)
        home = self._plan.homes[relay.id]
        yield home, key, value
        if relay.name == topology_pb2.Relay.FromString(relay.graph).name:
            template = encode(replace(relay, earlier_graphs=[], paused=False))
            yield from ((shard, key, template) for shard in range(self._shards) if shard != home)

    def _by_key(self, key: bytes, value: bytes) -> Placed:
        if (shard := self._home(key)) is not None:
            yield shard, key, value

    def _everywhere(self, key: bytes, value: bytes) -> Placed:
        yield from ((shard, key, value) for shard in range(self._shards))

    def _nowhere(self, key: bytes, value: bytes) -> Placed:
        yield from ()

    def _kind_counters(self, key: bytes, value: bytes) -> Placed:
        """Tasks that have expired are still counted, on the first shard."""
        counters, kind = decode(KindCounters, value), keys.owner_in(key)
        for shard in range(1, self._shards):
            tasks = [self._plan.tasks[shard, kind, status] for status in Status]
            counters.tasks = [left - taken for left, taken in zip(counters.tasks, tasks, strict=True)]
            yield shard, key, encode(replace(counters, tasks=tasks))
        yield 0, key, encode(counters)

    def _task(self, key: bytes, value: bytes) -> Placed:
        task = decode(TaskRecord, value)
        return self._with_parts(self._plan.shard_of_task(task), key, value, keys.parts(keys.TASK_PART, task.number))

    def _conversation(self, key: bytes, value: bytes) -> Placed:
        record = decode(ConversationRecord, value)
        parts = keys.parts(keys.CONVERSATION_PART, record.number)
        return self._with_parts(shard_of_conversation(record.id, self._shards), key, value, parts)

    def _with_parts(self, shard: int, key: bytes, value: bytes, prefix: bytes) -> Placed:
        yield shard, key, value
        yield from ((shard, *part) for part in self._source.scan(prefix, keys.end_of(prefix)))

    def _link(self, key: bytes, value: bytes) -> Placed:
        yield self._home_of_task(decode(Link, value).id), key, value

    def _call_part(self, key: bytes, value: bytes) -> Placed:
        part = decode(records.CallPart, value)
        yield from ((shard, key, value) for shard in self._plan.calls[part.session, part.ticket])

    def _wakeup(self, key: bytes, value: bytes) -> Placed:
        if (shard := self._home(keys.wakeup_in(key)[1])) is not None:
            yield shard, key, value

    def _expiry(self, key: bytes, value: bytes) -> Placed:
        expiry, divided = decode(records.Expiry, value), defaultdict(list)
        for expiring in expiry.keys:
            if (shard := self._home(expiring)) is not None:
                divided[shard].append(expiring)
        yield from ((shard, key, encode(replace(expiry, keys=own))) for shard, own in divided.items())

    def _home(self, key: bytes) -> int | None:
        """The shard of what a key names. None if that belonged to something that has been deleted."""
        table = key[:1]
        if table in (keys.TASK, keys.CHORE):
            return self._home_of_task(key[1:].decode())
        if table == keys.SCHEDULE:
            return shard_of(key[1:].decode(), self._shards)
        if table not in _OWNED:
            raise LookupError(f"there is no rule for the shard of {key!r}")
        return self._plan.homes.get(keys.owner_in(key))

    def _home_of_task(self, id: str) -> int:
        task = self._store.get(TaskRecord, keys.TASK + id.encode())
        return self._plan.shard_of_task(task) if task else shard_of(id, self._shards)


_OWNED = frozenset([*keys.RELAY_TABLES, *keys.NODE_TABLES, keys.OUTPUT_COUNTERS, keys.OUTPUT_SEGMENT])

RULES: dict[bytes, Callable[[Split, bytes, bytes], Placed]] = {
    **dict.fromkeys([*_OWNED, keys.SCHEDULE], Split._by_key),
    keys.META: Split._meta,
    keys.RELAY: Split._relay,
    keys.KIND: Split._everywhere,
    keys.KIND_COUNTERS: Split._kind_counters,
    keys.TASK: Split._task,
    keys.CONVERSATION: Split._conversation,
    keys.LINE: Split._link,
    keys.TASK_INDEX: Split._link,
    keys.CALL_PART: Split._call_part,
    keys.WAKEUP: Split._wakeup,
    keys.EXPIRY: Split._expiry,
    # These go with their task or conversation.
    keys.TASK_PART: Split._nowhere,
    keys.CONVERSATION_PART: Split._nowhere,
    # A session's tickets are numbered across all shards. Without it, a client learns that they are in doubt.
    keys.SESSION: Split._nowhere,
    keys.REPLY: Split._nowhere,
}
