"""What a commit does to other tasks and to relays. All its acts are checked before any is carried out."""

from tasuki_controller.core import feeding
from tasuki_controller.core.model import Kind, Task, World
from tasuki_controller.core.runs import ledger as run_ledger
from tasuki_controller.core.task_records import AbortMark, Status
from tasuki_controller.core.tasks import conversations, creation, forwarding, kinds, ledger, lifecycle, signals
from tasuki_proto import limits, payloads, traceparents
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

CHILDREN = pb.ACT_KIND_SPAWN, pb.ACT_KIND_CALL
_CREATIONS = *CHILDREN, pb.ACT_KIND_START

# The tasks that earlier acts will make: by id, the kind, and whether it is a child.
Made = dict[str, tuple[Kind | None, bool]]
# By id, the names that earlier acts will add to each task's buffer of signals.
Signalled = dict[str, set[str]]


def load(world: World, acts: list[pb.Act]) -> dict[str, Task | None]:
    ids = [act.id for act in acts]
    return dict(zip(ids, ledger.find(world, ids), strict=True))


def check(
    world: World, act: pb.Act, found: dict[str, Task | None], made: Made, signalled: Signalled, *, by_cell: bool = False
) -> None:
    """Raises if it cannot be done, as far as this shard can know."""
    what, id = act.kind, act.id
    task = found[id]
    limits.check_key("a task's id", id)
    if what in (pb.ACT_KIND_SEND, pb.ACT_KIND_CALL):
        check_input(world, act)
    if what in _CREATIONS:
        creation.check(id, act.value)
        payloads.check_json("a task's input", act.value)
        kind = None if what == pb.ACT_KIND_CALL else kinds.named(world, act.name)
        if by_cell and world.meta.shards > 1 and id not in made and _leaves(world, act):
            conversations.check_id(act.conversation)
            return
        if what == pb.ACT_KIND_START and act.conversation and not (task and world.meta.shards > 1):
            conversations.check(world, act.conversation)
        if task is None and id not in made:
            made[id] = kind, what != pb.ACT_KIND_START
        elif what != pb.ACT_KIND_START or (task.kind if task else made[id][0]) is not kind:
            raise creation.conflict(id)
        if act.background and what != pb.ACT_KIND_START:
            raise TasukiError("task.bad_spawn", "a child cannot be background. Spawn it with owned=False.")
    elif what in (pb.ACT_KIND_SIGNAL, pb.ACT_KIND_ABORT):
        if task is None and id not in made and world.meta.shards == 1:
            raise ledger.not_found(id)
        if what == pb.ACT_KIND_SIGNAL:
            signals.check(world, task, act.name, act.value, act.dedupe_id, signalled.setdefault(id, set()))
    elif what != pb.ACT_KIND_SEND:
        raise TasukiError("request.invalid", "an act is of no known kind.")


def _leaves(world: World, act: pb.Act) -> bool:
    return forwarding.destination(world, act) != world.meta.shard


def check_input(world: World, act: pb.Act) -> None:
    """A name that lives elsewhere and has no template here may be that of an instance."""
    relay = world.relay(act.name) if world.is_home(act.name) else world.templates.get(act.name)
    if relay is None:
        limits.check_key("a relay's name", act.name)
        limits.check_key("an output's name", act.output)
    payloads.check("an input", act.value)
    if relay and act.output:
        relay.output(act.output)
    if act.kind == pb.ACT_KIND_CALL and relay and relay.wirings and run_ledger.find(world, relay, [act.id]) != [None]:
        raise creation.conflict(act.id)


def perform(world: World, act: pb.Act, actor: Task) -> None:
    if world.meta.shards > 1 and act.kind not in (pb.ACT_KIND_SPAWN, pb.ACT_KIND_START):
        if act.kind == pb.ACT_KIND_SEND:
            act.ClearField("id")
        if forwarding.forward(world, act, f"task:{actor.record.id}"):
            if act.kind == pb.ACT_KIND_CALL:
                _stand_in(world, act, actor)
            return
    perform_here(world, act, actor)


def _stand_in(world: World, act: pb.Act, actor: Task) -> None:
    """Make the child that stands for a call."""
    conversation = conversations.of(world, actor)
    task = creation.create(world, kinds.for_calls(world), act.id, act.value, 0, conversation, actor, False)
    task.record.relay = act.name
    ledger.set_status(world, task, Status.WAITING)


def perform_here(world: World, act: pb.Act, actor: Task | None) -> None:
    """`actor` is None for a Cell or another shard. Every task that the act names is in the cache, if it exists."""
    what, id, traceparent = act.kind, act.id, traceparents.sampled(act.traceparent)
    if what == pb.ACT_KIND_SEND:
        feeding.send(world, world.relays[act.name], act.value, "" if actor else id, traceparent)
    elif what == pb.ACT_KIND_SIGNAL:
        signals.send(world, world.tasks[id], act.name, act.value, act.dedupe_id)
    elif what == pb.ACT_KIND_ABORT:
        lifecycle.mark(world, world.tasks[id], AbortMark.PLAIN)
    elif what == pb.ACT_KIND_CALL:
        assert actor is not None
        _stand_in(world, act, actor)
        feeding.call(world, world.relays[act.name], act.value, id, act.output, traceparent)
    elif id not in world.tasks:
        scope = conversations.of(world, actor) if actor else None
        if actor is None and act.conversation:
            scope = conversations.named(world, act.conversation)
        kind, owner = world.kinds[act.name], actor if what == pb.ACT_KIND_SPAWN else None
        task = creation.start(world, kind, id, act.value, act.version, scope, owner=owner, background=act.background)
        task.record.traceparent = traceparent
