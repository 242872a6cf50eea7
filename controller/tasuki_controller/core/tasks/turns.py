"""Makes commits serializable in a conversation's state, and keeps any from starving.

A commit is made if all that it read is unchanged. One that is not joins a queue, and runs again when it has the turn.
Nobody may then write what it has read, so it cannot conflict again. A turn runs out, so that a function which hangs
holds nobody up for long; the next turn of that task is twice as long.
"""

from collections import deque
from functools import partial

from tasuki_controller.core.model import Conversation, Reservation, World
from tasuki_controller.core.task_records import STATE, StateValue
from tasuki_controller.core.tasks import conversations, messages
from tasuki_proto.v1 import task_pb2 as pb


def read(world: World, reservation: Reservation, name: str) -> StateValue | None:
    conversation = conversations.of(world, reservation.task)
    if conversation.holder is reservation:
        conversation.held.add(name)
    return world.store.get(StateValue, conversations.part(conversation, STATE, None, name))


def write(world: World, conversation: Conversation, name: str, value: bytes) -> None:
    key = conversations.part(conversation, STATE, None, name)
    if value:
        world.store.put(key, StateValue(value, world.token()))
        conversation.record.has_state = True
        world.touched_conversations[conversation] = None
    else:
        world.store.delete(key)


def conflicts(world: World, reservation: Reservation, effects: pb.Effects) -> bool:
    if not (effects.reads or effects.writes):
        return False
    conversation, reads = conversations.of(world, reservation.task), dict(effects.reads)
    if conversation.holder is not reservation and any(write.name in conversation.held for write in effects.writes):
        return True
    found = world.store.get_many(StateValue, [conversations.part(conversation, STATE, None, name) for name in reads])
    return [value.version if value else 0 for value in found] != list(reads.values())


def queue(world: World, reservation: Reservation, serial: int) -> None:
    give_up(world, reservation)
    conversation = reservation.contending = conversations.of(world, reservation.task)
    reservation.conflicted = serial
    if conversation.queue is None:
        conversation.queue = deque()
    reservation.conflicted = serial
    conversation.queue.append((reservation, serial))
    if conversation.holder is None:
        _pass_on(world, conversation)


def give_up(world: World, reservation: Reservation) -> None:
    conversation, reservation.contending = reservation.contending, None
    if conversation and conversation.holder is reservation:
        _pass_on(world, conversation)


def _pass_on(world: World, conversation: Conversation) -> None:
    conversation.holder = None
    conversation.held.clear()
    while conversation.queue:
        reservation, serial = conversation.queue.popleft()
        if reservation.contending is conversation and reservation.conflicted == serial and not reservation.cancelled:
            conversation.holder, conversation.turn = reservation, world.token()
            messages.reply(world, reservation, serial, pb.VERDICT_CONFLICT)
            length_ms = world.tuning.turn_ms << min(reservation.lost_turns, 20)
            world.at(world.now_ms + length_ms, partial(_run_out, world, conversation, conversation.turn))
            return


def _run_out(world: World, conversation: Conversation, turn: int) -> None:
    if conversation.holder and conversation.turn == turn:
        conversation.holder.lost_turns += 1
        give_up(world, conversation.holder)
