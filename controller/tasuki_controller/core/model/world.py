"""All of the state together, with what the turn in progress has gathered."""

from __future__ import annotations

import heapq
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from google.protobuf.message import Message

from tasuki_controller.core import keys, records
from tasuki_controller.core.letter_records import Correspondence
from tasuki_controller.core.meters import Meters
from tasuki_controller.core.model.relay import not_found
from tasuki_controller.core.store import Store
from tasuki_controller.core.tuning import Tuning
from tasuki_proto.errors import TasukiError
from tasuki_proto.sharding import shard_of
from tasuki_proto.v1 import common_pb2, host_pb2

if TYPE_CHECKING:
    from tasuki_controller.core.model.node import Node
    from tasuki_controller.core.model.peers import Action, Caller, Flight, Host, Inspection, Peer, Session
    from tasuki_controller.core.model.relay import Call, Relay
    from tasuki_controller.core.model.run import Run
    from tasuki_controller.core.model.task import Conversation, Kind, Reservation, Task


@dataclass(slots=True, eq=False)
class World:
    store: Store
    tuning: Tuning
    meta: records.Meta
    now_ms: int
    last_token: int
    started_ms: int = 0

    relays: dict[str, Relay] = field(default_factory=dict)
    # Registered relays that live on other shards. They take no input.
    templates: dict[str, Relay] = field(default_factory=dict)
    # With each other shard; and the kinds that each has been told of since the restart.
    correspondence: dict[int, Correspondence] = field(default_factory=dict)
    declared: set[tuple[int, str]] = field(default_factory=set)
    # By shard: no letter to it after this one starts a task.
    last_starts: dict[int, int] = field(default_factory=dict)
    hosts: dict[Peer, Host] = field(default_factory=dict)
    sessions: dict[bytes, Session] = field(default_factory=dict)
    session_of: dict[Peer, Session] = field(default_factory=dict)
    calls: dict[Caller, Call] = field(default_factory=dict)
    inspections: dict[Peer, Inspection] = field(default_factory=dict)
    # What to undo if a peer that waits for an answer goes away.
    on_close: dict[Peer, Action] = field(default_factory=dict)
    alarms: list[tuple[int, int, Action]] = field(default_factory=list)
    # By the key of its record, least recently loaded first.
    runs: dict[bytes, Run] = field(default_factory=dict)
    run_bytes: int = 0
    kinds: dict[str, Kind] = field(default_factory=dict)
    kinds_by_id: dict[int, Kind] = field(default_factory=dict)
    # Caches, by id, least recently loaded first; and their size at which to evict next.
    tasks: dict[str, Task] = field(default_factory=dict)
    conversations: dict[str, Conversation] = field(default_factory=dict)
    evict_at_tasks: int = 0
    # When each handler's time is up, and when to look at those next.
    deadlines: dict[Reservation, int] = field(default_factory=dict)
    next_deadline_ms: int = records.NEVER
    # Who waits for an outcome, by the key of its record.
    waits: dict[bytes, dict[Caller | Peer, Callable[[Any], None]]] = field(default_factory=dict)
    # No stored wakeup is before the first. The second is how far ahead to look for the next.
    next_wakeup_ms: int = 0
    wakeup_reach_ms: int = 0
    cached_cells: int = 0
    evict_at_cells: int = 0
    next_expiry_ms: int | None = 0
    # Until then, a node with no host may only be waiting for its hosts to notice a restart.
    hosts_due_ms: int = 0
    meters: Meters = field(default_factory=Meters)

    # Of this turn. An error ends the peer's stream or request.
    effects: list[tuple[Peer, Message | TasukiError]] = field(default_factory=list)
    to_hosts: dict[Peer, host_pb2.AttachResponse] = field(default_factory=dict)
    flights: dict[Peer, Flight] = field(default_factory=dict)
    stirred: dict[Node, None] = field(default_factory=dict)
    touched_sessions: dict[Session, None] = field(default_factory=dict)
    stirred_runs: dict[Run, None] = field(default_factory=dict)
    doomed_runs: list[Run] = field(default_factory=list)
    touched_tasks: dict[Task, None] = field(default_factory=dict)
    touched_conversations: dict[Conversation, None] = field(default_factory=dict)
    stirred_tasks: dict[Task, None] = field(default_factory=dict)
    stirred_kinds: dict[Kind, None] = field(default_factory=dict)
    touched_shards: dict[int, None] = field(default_factory=dict)
    # With the id of the task that stands for the call, and its shard if that is another.
    call_answers: list[tuple[str, records.Answer, int | None]] = field(default_factory=list)
    counted: dict[Relay, None] = field(default_factory=dict)
    expiring: dict[int, list[bytes]] = field(default_factory=dict)
    # For the operator's log.
    notices: list[str] = field(default_factory=list)

    def token(self) -> int:
        """A number that only rises, also across restarts."""
        self.last_token += 1
        return self.last_token

    def new_id(self) -> int:
        """For a relay, node, output or kind."""
        self.meta.last_id += 1
        self.store.put(keys.META, self.meta)
        return self.meta.last_id

    def at(self, time_ms: int, action: Action) -> None:
        """Run `action` in the first later turn at or after `time_ms`. A restart forgets it."""
        heapq.heappush(self.alarms, (time_ms, self.token(), action))

    def stir_soon(self, node: Node) -> None:
        """Go on with a long job in the next turn, so that others get theirs."""
        self.at(self.now_ms, lambda: self.stirred.setdefault(node))

    def reply(self, peer: Peer, answer: Message | TasukiError) -> None:
        self.on_close.pop(peer, None)
        self.effects.append((peer, answer))

    def to_host(self, host: Host) -> host_pb2.AttachResponse:
        """The message that is being built for `host`."""
        message = self.to_hosts.get(host.peer)
        if message is None:
            message = self.to_hosts[host.peer] = host_pb2.AttachResponse()
            host.task_bytes = 0
            self.effects.append((host.peer, message))
        return message

    def end_message(self, host: Host) -> None:
        self.to_hosts.pop(host.peer, None)

    def relay(self, name: str) -> Relay:
        if name not in self.relays:
            self.check_home("relay", name)
            owner, known = "this controller", self.relays | self.templates
            raise not_found("relay", name, owner, known, " A host registers its relays as it starts.")
        return self.relays[name]

    def relay_or_template(self, name: str) -> Relay | None:
        return self.relays.get(name) or self.templates.get(name)

    def relays_and_templates(self) -> list[Relay]:
        return [*self.relays.values(), *self.templates.values()]

    def home_of(self, name: str) -> int:
        return shard_of(name, self.meta.shards)

    def is_home(self, name: str) -> bool:
        return self.meta.shards == 1 or self.home_of(name) == self.meta.shard

    def check_home(self, thing: str, name: str, home: int | None = None) -> None:
        if (home := self.home_of(name) if home is None else home) != self.meta.shard:
            message = f"{thing} {name[:200]!r} belongs on shard {home} of {self.meta.shards}, not {self.meta.shard}."
            raise TasukiError("shard.wrong", f"{message} Send it there, as Tasuki's own clients do.")

    def nodes(self) -> list[Node]:
        return [node for relay in self.relays_and_templates() for node in relay.stages]

    def idempotency_key(self, origin: str) -> str:
        """What is stored is the whole key, so that it outlasts a restore, which changes the store's id."""
        return f"{self.meta.store_id}-{origin}"

    def shard(self) -> common_pb2.Shard:
        meta = self.meta
        return common_pb2.Shard(store_id=meta.store_id, index=meta.shard, epoch=meta.epoch, count=meta.shards)
