"""Watches each turn: notes leases and results for the checks, counts rare paths, and audits the books."""

from tasuki_controller.core import keys
from tasuki_controller.core.machine import Event, Turn
from tasuki_controller.core.model import World
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2, host_pb2
from tasuki_testkit.simulator import audits
from tasuki_testkit.simulator.history import require, uid_of
from tasuki_testkit.simulator.network import Link
from tasuki_testkit.simulator.system import System

_AUDIT_TURNS = 8
_WRITES = {
    keys.SPILL_CHUNK: "path: spill",
    keys.LOG_RECORD: "path: log record sealed",
    keys.CALL_PART: "path: call step stored",
}


class Tap:
    def __init__(self, system: System) -> None:
        self._system, self._history, self._counts = system, system.history, system.history.counts
        self._turns = self._cached_cells = 0
        self._revoked: set[tuple[int, str]] = set()

    def __call__(self, events: list[Event], turn: Turn) -> None:
        controller = self._system.controller
        assert controller.core is not None
        world = controller.core.world
        for _, request in events:
            if isinstance(request, host_pb2.AttachRequest):
                for result in request.results:
                    self._note_result(result)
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
        self._counts["path: Cells evicted"] += 0 < world.cached_cells < self._cached_cells
        self._cached_cells = world.cached_cells
        self._turns += 1
        if self._turns % _AUDIT_TURNS == 0:
            self._audit(world)

    def _audit(self, world: World) -> None:
        audits.books_balance(world)
        nodes = world.nodes()
        self._counts["path: senders paused"] += any(cell.waiters for node in nodes for cell in node.cells.values())
        self._counts["path: window full"] += any(node.unrouted and node.owners for node in nodes)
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
        for work in response.work:
            require(work.keys and all(work.counts), "every run has an input", work)
            name = next(node.name for node in world.nodes() if node.id == work.node)
            for body in work.bodies:
                self._history.dispatches[name, uid_of(body)].append((self._system.clock.step, link))
