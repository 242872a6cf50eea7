"""Carries out the acts that other shards have forwarded, after the checks that their origin could not make."""

from tasuki_controller.core import feeding, outbox
from tasuki_controller.core.letter_records import CallAbandoned, Order, Refusal
from tasuki_controller.core.model import World
from tasuki_controller.core.records import Answer
from tasuki_controller.core.tasks import acts, forwarding, ledger, lifecycle
from tasuki_proto import traceparents
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb


def receive(world: World, origin: int, order: Order) -> None:
    act = pb.Act.FromString(order.act)
    if act.kind == pb.ACT_KIND_CALL:
        _call(world, origin, act)
    elif refusal := carry_out(world, act, order):
        outbox.post(world, origin, refusal)


def carry_out(world: World, act: pb.Act, order: Order) -> Refusal | None:
    try:
        if act.kind in forwarding.TO_TASKS:
            ledger.need(world, act.id)
        acts.check(world, act, acts.load(world, [act]), {}, {})
    except TasukiError as error:
        return Refusal(order, error.code, error.message)
    acts.perform_here(world, act, None)
    return None


def _call(world: World, origin: int, act: pb.Act) -> None:
    try:
        acts.check_input(world, act)
    except TasukiError as error:
        world.call_answers.append((act.id, Answer([], error.code, error.message), origin))
    else:
        relay, traceparent = world.relays[act.name], traceparents.sampled(act.traceparent)
        feeding.call(world, relay, act.value, act.id, act.output, traceparent, origin)


def abandon_call(world: World, origin: int, letter: CallAbandoned) -> None:
    """The caller waits to hear, as only this shard knows whether there is anything to undo. The first answer counts."""
    if not lifecycle.cancel_run(world, letter.relay, letter.id, origin):
        cause = lifecycle.abandoned()
        world.call_answers.append((letter.id, Answer([], cause.code, cause.message), origin))
