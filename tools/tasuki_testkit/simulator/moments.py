"""Knows which delicate operations are under way, so that faults can aim at them and be counted when they hit."""

from tasuki_controller.core import leases
from tasuki_controller.core.machine import Event, Turn
from tasuki_controller.core.model import Cell, Lease, World
from tasuki_proto.v1 import host_pb2 as pb
from tasuki_testkit.simulator.controller import Controller
from tasuki_testkit.simulator.network import Link

MOMENTS = ("compaction", "a half-stored snapshot", "migration", "host eviction", "controller eviction")


class Moments:
    """An eviction lasts until the run that brings the Cell back is over."""

    def __init__(self, controller: Controller) -> None:
        self._controller = controller
        self._world: World | None = None
        # By node id and key.
        self._cells: dict[tuple[int, str], Cell] = {}
        self._evicted: dict[tuple[int, str], str] = {}
        # By lease.
        self._nodes: dict[int, int] = {}
        self._reloads: dict[int, list[str]] = {}

    def __call__(self, events: list[Event], turn: Turn) -> None:
        assert self._controller.core is not None
        world = self._controller.core.world
        for _, request in events:
            for result in request.results if isinstance(request, pb.AttachRequest) else ():
                for stop in result.stops:
                    if stop.kind == pb.STOP_KIND_UNLOADED:
                        self._evicted[self._nodes[result.lease], result.keys[stop.run]] = "host eviction"
        for _, effect in turn.effects:
            for work in effect.work if isinstance(effect, pb.AttachResponse) else ():
                self._nodes[work.lease] = work.node
                self._reloads[work.lease] = list(
                    filter(None, (self._evicted.pop((work.node, k), "") for k in work.keys))
                )
        if world.tuning.cached_cells < 100:
            cells = {(node.id, key): cell for node in world.nodes() for key, cell in node.cells.items()}
            if world is self._world:
                gone = (name for name, cell in self._cells.items() if name not in cells and cell.head.schema_version)
                self._evicted |= dict.fromkeys(gone, "controller eviction")
            self._world, self._cells = world, cells

    def under_way(self) -> dict[tuple[str, Link], None]:
        """Each with the stream that it depends on."""
        core, peers = self._controller.core, self._controller.peers
        return {
            (moment, peers[host.peer].link): None
            for host in (core.world.hosts.values() if core else ())
            if host.peer in peers and peers[host.peer].link in peers[host.peer].link.network.links
            for lease in host.leases.values()
            for moment in self._of(lease)
        }

    def _of(self, lease: Lease) -> list[str]:
        found, heads = self._reloads.get(lease.token, [])[:], [cell.head for cell in leases.held_by(lease)]
        if lease.snapshot:
            found.append("compaction")
            if any(head.snapshot and head.snapshot.staged_chunks for head in heads):
                found.append("a half-stored snapshot")
        if any(0 < head.oldest_version < lease.seat.versions[-1] for head in heads):
            found.append("migration")
        return found
