"""Watches each turn: notes leases and results for the checks, counts rare paths, and audits the books."""

from itertools import chain, repeat

from tasuki_controller.core import keys
from tasuki_controller.core.machine import Event, Turn
from tasuki_controller.core.model import World
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2, host_pb2
from tasuki_testkit.simulator import audits
from tasuki_testkit.simulator.history import Expiry, copy_uid, require, uid_of
from tasuki_testkit.simulator.network import Link
from tasuki_testkit.simulator.system import System

_AUDIT_TURNS = 8
_STORE_AUDIT_TURNS = 24
_WRITES = {
    keys.SPILL_CHUNK: "path: spill",
    keys.LOG_RECORD: "path: log record sealed",
    keys.CALL_PART: "path: call step stored",
    keys.TIMER_SET: "path: timer set stored apart",
    keys.TIMER_PAYLOAD: "path: timer payload stored apart",
    keys.HELD: "path: input held for its order",
}


class Tap:
    def __init__(self, system: System) -> None:
        self._system, self._history, self._counts = system, system.history, system.history.counts
        self._turns = self._cached_cells = self._last_token = 0
        self._nodes_by_lease: dict[int, int] = {}
        self._revoked: set[tuple[int, str]] = set()

    def __call__(self, events: list[Event], turn: Turn) -> None:
        controller = self._system.controller
        assert controller.core is not None
        world = controller.core.world
        deleted: list[bytes] = []
        for _, request in events:
            if isinstance(request, host_pb2.AttachRequest):
                for result in request.results:
                    self._note_result(result)
                    node_id = self._nodes_by_lease[result.lease]
                    deleted += [keys.named(keys.HEAD, node_id, result.keys[run]) for run in result.deleted]
                self._counts["path: snapshot in several chunks"] += any(not each.last for each in request.snapshots)
        self._counts["path: Cell deleted"] += len(deleted)
        for peer, effect in turn.effects:
            if isinstance(effect, host_pb2.AttachResponse) and peer in controller.peers:
                self._note_orders(world, controller.peers[peer].link, effect)
            elif isinstance(effect, TasukiError):
                self._counts[f"path: {effect.code}"] += 1
            elif isinstance(effect, client_pb2.SessionResponse) and effect.resumed:
                self._counts["path: session resumed"] += 1
        for key, data in turn.batch.writes.items():
            if data is not None and (path := _WRITES.get(key[:1])):
                self._counts[path] += 1
            elif data is None and key.startswith(keys.HEAD) and key not in deleted:
                name = next(node.name for node in world.nodes() if key.startswith(keys.owned(keys.HEAD, node.id)))
                expiry = Expiry(world.now_ms, self._last_token)
                self._history.unsynced_expiries.append((turn.batch, (name, keys.name_in(key)), expiry))
        self._last_token = world.last_token
        self._counts["path: Cells evicted"] += 0 < world.cached_cells < self._cached_cells
        self._cached_cells = world.cached_cells
        self._turns += 1
        if self._turns % _AUDIT_TURNS == 0:
            self._audit(world)
        if self._turns % _STORE_AUDIT_TURNS == 0:
            audits.logs_are_whole(controller.disk.data, world)

    def _audit(self, world: World) -> None:
        audits.books_balance(world)
        nodes = world.nodes()
        self._counts["path: senders paused"] += any(cell.waiters for node in nodes for cell in node.cells.values())
        self._counts["path: window full"] += any(node.unrouted and node.owners for node in nodes)
        self._counts["path: senders paused through a router"] += any(
            cell.waiters for node in nodes if node.router for cell in node.cells.values()
        )
        self._counts["path: backlog full"] += any(relay.waiters for relay in world.relays.values())
        self._counts["path: host isolated"] += any(host.isolated for host in world.hosts.values())

    def _note_result(self, result: host_pb2.Result) -> None:
        for key in result.keys:
            self._counts["path: result fenced"] += (result.lease, key) in self._revoked
            for execution in self._history.unreported.pop((result.lease, key), ()):
                execution.reported_step = self._system.clock.step
        for stop in result.stops:
            self._counts[f"path: run {host_pb2.StopKind.Name(stop.kind).removeprefix('STOP_KIND_').lower()}"] += 1

    def _note_orders(self, world: World, link: Link, response: host_pb2.AttachResponse) -> None:
        for revoke in response.revokes:
            self._revoked.add((revoke.lease, revoke.key))
            self._counts["path: lease revoked"] += 1
        for restore in response.restores:
            mixed = len(set(zip(restore.keys, restore.schema_versions, strict=True))) > len(set(restore.keys))
            self._counts["path: log of mixed versions restored"] += mixed
            self._counts["path: seed restored"] += host_pb2.RECORD_KIND_SEED in restore.kinds
        for work in response.work:
            firing = {timer.at for timer in work.timers}
            has_items = all(count or run in firing for run, count in enumerate(work.counts))
            require(work.keys and (work.snapshot or has_items), "every run has an input or a firing", work)
            node = next(node for node in world.nodes() if node.id == work.node)
            self._nodes_by_lease[work.lease] = node.id
            for key, body in zip(chain.from_iterable(map(repeat, work.keys, work.counts)), work.bodies, strict=True):
                visit = node.name, copy_uid(uid_of(body), key if node.router else None)
                self._history.dispatches[visit].append((self._system.clock.step, link))
