"""The kinds of task that hosts have registered, and which hosts serve them."""

from collections import Counter
from collections.abc import Iterator

from tasuki_controller.core import keys
from tasuki_controller.core.model import Host, Kind, Post, World
from tasuki_controller.core.settings import retention_ms
from tasuki_controller.core.task_records import KindCounters, KindRecord, Status
from tasuki_controller.core.tasks import lines, permits
from tasuki_proto import topology
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import host_pb2
from tasuki_proto.v1 import task_pb2 as pb

SLOTS = 4096
# What stands for a call of a relay. It is kept while its caller needs it, and no host runs it.
CALL = pb.Kind(name="tasuki.call", version=1, retention_seconds=60)


def problems(hello: host_pb2.Hello) -> Iterator[TasukiError]:
    for spec in hello.kinds:
        yield from topology.kind_problems(spec)
    for name, count in Counter(spec.name for spec in hello.kinds).items():
        if count > 1:
            message = f"{count} tasks are named {name!r}. Rename one; another version runs on a host of its own."
            yield TasukiError("topology.duplicate_kind", message)


def named(world: World, name: str) -> Kind:
    if name not in world.kinds or name == CALL.name:
        known = ", ".join(repr(other) for other in sorted(world.kinds)[:20] if other != CALL.name) or "none"
        message = f"no host has ever registered the task {name[:200]!r}; those known are {known}. Add it to an App."
        raise TasukiError("task.unknown_kind", message)
    return world.kinds[name]


def for_calls(world: World) -> Kind:
    return world.kinds.get(CALL.name) or _define(world, CALL)


def learn(world: World, spec: pb.Kind) -> None:
    """From another shard. What a host has said here stands."""
    if spec.name not in world.kinds:
        _define(world, spec)


def seat(world: World, host: Host) -> None:
    for index, spec in enumerate(host.hello.kinds):
        kind = world.kinds.get(spec.name) or _define(world, spec)
        phases, slots, credit_bytes = dict(spec.phases), spec.slots or SLOTS, 8 * world.tuning.credit_bytes
        has_timeouts = any(phase.timeout_seconds for phase in phases.values())
        kind.posts.append(Post(world.token(), host, index, spec.version, phases, has_timeouts, slots, credit_bytes))
        _follow_posts(world, kind)
        if kind.counters.tasks[Status.BLOCKED]:
            line = kind.lines[lines.BLOCKED]
            kind.unblocking = b"", keys.in_line(line.id, 1, 0, world.token())


def unseat(world: World, host: Host) -> None:
    for spec in host.hello.kinds:
        kind = world.kinds[spec.name]
        kind.posts = [post for post in kind.posts if post.host is not host]
        _follow_posts(world, kind)


def _follow_posts(world: World, kind: Kind) -> None:
    """The newest version that is connected gives the settings, and of its hosts the last to come."""
    world.stirred_kinds[kind] = None
    if kind.posts:
        newest = max(kind.posts, key=lambda post: (post.version, post.token))
        if (spec := newest.host.hello.kinds[newest.index]) != kind.spec:
            _define(world, spec)


def _define(world: World, spec: pb.Kind) -> Kind:
    kind = world.kinds.get(spec.name) or _add(world, world.new_id(), spec, KindCounters())
    kind.spec, kind.retention_ms = spec, retention_ms(spec)
    world.store.put(keys.owned(keys.KIND, kind.id), KindRecord(kind.id, spec.SerializeToString(deterministic=True)))
    permits.follow_limits(world, kind)
    return kind


def _add(world: World, id: int, spec: pb.Kind, counters: KindCounters) -> Kind:
    kind = Kind(id, spec.name, spec, counters, lines.new_lines(id), retention_ms(spec))
    world.kinds[spec.name] = world.kinds_by_id[id] = kind
    return kind


def recover(world: World) -> None:
    for _, record in world.store.scan(KindRecord, keys.KIND):
        counters = world.store.get(KindCounters, keys.owned(keys.KIND_COUNTERS, record.id)) or KindCounters()
        kind = _add(world, record.id, pb.Kind.FromString(record.spec), counters)
        # One may have started just before the restart.
        if rate := kind.spec.max_starts_per_second:
            kind.next_start_ms = world.now_ms + 1000 / rate
        if world.meta.shards > 1:
            permits.recover(world, kind)
