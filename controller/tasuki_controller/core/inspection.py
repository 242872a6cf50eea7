"""Reads Cell states. Only a host can make sense of a log, so the controller asks one.

A Cell is asked for between its runs, from the host that has it cached. Failing that, or during a slow run, a host
folds its log on the side. Either way the answer is the committed state.
"""

from functools import partial
from itertools import compress
from operator import attrgetter, not_

from tasuki_controller.core import cells, changelog, keys, pages, records, reports
from tasuki_controller.core.model import Cell, Host, Inspection, Node, Peer, Seat, World, violation
from tasuki_proto import limits, payloads
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2, host_pb2


def start(world: World, peer: Peer, request: client_pb2.ReadCellsRequest) -> None:
    node = world.relay(request.relay).node(request.node)
    if request.HasField("key"):
        key = node.settings.respell(request.key)
        exists = world.store.get(records.Head, keys.named(keys.HEAD, node.id, key)) is not None
        found, more = [key] if exists else [], False
    else:
        found, more = _page(world, node, request.after if request.HasField("after") else None)
    _read(world, peer, node, found, more)


def _read(world: World, peer: Peer, node: Node, found: list[str], more: bool) -> None:
    inspection = Inspection(peer, node, found, more, found, partial(_answer, world))
    if not node.settings.tasklet.state_codec:
        inspection.states, inspection.unasked = dict.fromkeys(found, b"null"), []
    begin(world, inspection)


def begin(world: World, inspection: Inspection) -> None:
    world.inspections[inspection.peer] = inspection
    world.on_close[inspection.peer] = partial(world.inspections.__delitem__, inspection.peer)


def _answer(world: World, inspection: Inspection) -> None:
    node, found = inspection.node, [key for key in inspection.keys if key in inspection.states]
    if inspection.more and not found:
        # The whole page was deleted meanwhile, and the client needs a key to go on from.
        _read(world, inspection.peer, node, *_page(world, node, inspection.keys[-1]))
        return
    # A state's JSON can be larger than its log.
    page, more = pages.take(world, found, lambda key: len(key.encode()) + len(inspection.states[key]))
    states, keyed = [inspection.states[key] for key in page], node.settings.keyed
    response = client_pb2.ReadCellsResponse(keys=page, states=states, keyed=keyed, more=inspection.more or more)
    world.reply(inspection.peer, response)


def _page(world: World, node: Node, after: str | None) -> tuple[list[str], bool]:
    first = b"" if after is None else keys.named(keys.HEAD, node.id, after) + b"\0"
    heads = world.store.scan(records.Head, keys.owned(keys.HEAD, node.id), first)
    page, more = pages.take(world, heads, lambda row: changelog.size(row[1]))
    return [keys.name_in(key) for key, _ in page], more


def advance(world: World) -> None:
    """Runs before dispatch, to catch Cells between two runs."""
    for inspection in list(world.inspections.values()):
        node = inspection.node
        for token, (host, asked) in list(inspection.asked.items()):
            if world.hosts.get(host.peer) is not host:
                del inspection.asked[token]
                inspection.unasked += asked
        if inspection.seeds is not None:
            _ask_seeds(world, inspection, inspection.seeds)
        elif node.gone:
            inspection.unasked, inspection.more = [], False
        elif inspection.unasked and node.owners:
            _ask(world, inspection)
        elif inspection.unasked and world.now_ms >= world.hosts_due_ms:
            message = f"no host serves node {node.name!r}, and only a host can rebuild its state. Start one."
            _fail(world, inspection, TasukiError("host.unavailable", message))
        if not (inspection.unasked or inspection.asked) and inspection.peer in world.inspections:
            del world.inspections[inspection.peer], world.on_close[inspection.peer]
            inspection.then(inspection)
            if inspection.peer in world.inspections:
                world.stir_soon(node)


def _fail(world: World, inspection: Inspection, error: TasukiError) -> None:
    del world.inspections[inspection.peer]
    world.reply(inspection.peer, error)


def _ask(world: World, inspection: Inspection) -> None:
    node = inspection.node
    wanted, inspection.unasked = cells.load(world, node, inspection.unasked), []
    by_seat: dict[Seat, list[Cell]] = {}
    # A Cell that has been deleted since the read began is left out.
    for cell in filter(attrgetter("stored"), wanted):
        seat = node.owners[cell.slot]
        if cell.lease and cell not in node.stalled:
            inspection.unasked.append(cell.key)
        elif isinstance(found := seat if cell.holder is seat else cells.seat_for(node, cell), Seat):
            by_seat.setdefault(found, []).append(cell)
        else:
            _fail(world, inspection, found)
            return
    for seat, asked in by_seat.items():
        token, asked_keys = world.token(), [cell.key for cell in asked]
        fresh = [i for i, c in enumerate(asked) if c.holder is not seat or c.lease or c.key in inspection.uncached]
        changelog.send(world, seat.host, token, node, [asked[index] for index in fresh])
        seqs = [inspection.history[0]] if inspection.history else [cell.head.change_seq for cell in asked]
        _inspect(world, inspection, seat, token, asked_keys, seqs, fresh)


def _ask_seeds(world: World, inspection: Inspection, seeds: dict[str, bytes]) -> None:
    """With no host to ask, seeds are taken on trust; one that does not fit then blocks its Cell."""
    node, asked, inspection.unasked = inspection.node, inspection.unasked, []
    version = node.settings.versions[-1]
    seat = next((seat for seat in node.seats if seat.versions[-1] == version), None)
    if asked and seat:
        token = world.token()
        entries = ((key, (host_pb2.RECORD_KIND_SEED, version, 0, seeds[key])) for key in asked)
        changelog.send_records(world, seat.host, token, entries)
        _inspect(world, inspection, seat, token, asked, [0] * len(asked), list(range(len(asked))))


def _inspect(
    world: World, inspection: Inspection, seat: Seat, token: int, asked: list[str], seqs: list[int], fresh: list[int]
) -> None:
    inspection.uncached.update(asked[index] for index in fresh)
    inspection.asked[token] = seat.host, asked
    history = inspection.history[1] if inspection.history else None
    world.to_host(seat.host).inspects.add(
        id=token, node=seat.node.id, keys=asked, change_seqs=seqs, fresh=fresh, history=history
    )


def _asked(world: World, host: Host, id: int) -> tuple[Inspection | None, list[str]]:
    """The read that an `Inspect` was for, unless that is over, and its keys."""
    inspection = next((each for each in world.inspections.values() if id in each.asked), None)
    if inspection and inspection.asked[id][0] is not host:
        raise violation("the states were asked of another host")
    return inspection, inspection.asked[id][1] if inspection else []


def receive_chunk(world: World, host: Host, chunk: host_pb2.StateChunk) -> None:
    inspection, asked = _asked(world, host, chunk.id)
    if inspection is None:
        return
    if chunk.at >= len(asked):
        raise violation("a state was not asked for")
    inspection.chunks.setdefault((chunk.id, chunk.at), []).append(data := chunk.data)
    inspection.chunk_bytes += len(data) + limits.ITEM_BYTES
    if (size := inspection.chunk_bytes) > limits.ANSWER_BYTES:
        _fail(world, inspection, limits.exceeded("the state as JSON, so far,", size, limits.ANSWER_BYTES))


def receive(world: World, host: Host, inspected: host_pb2.Inspected) -> None:
    inspection, asked = _asked(world, host, inspected.id)
    if inspection is None:
        return
    if not (inspected.HasField("error") or len(inspected.states) == len(asked)):
        raise violation("the states do not match what was asked")
    states = inspected.states[:]
    for at, end in enumerate(states) if inspection.chunks else ():
        states[at] = b"".join([*inspection.chunks.pop((inspected.id, at), ()), end])
    if not inspection.uncached.isdisjoint(compress(asked, map(not_, states))):
        raise violation("a state is missing, though its log was sent")
    payloads.check_all_json("a Cell's state or change", [*filter(None, states), *inspected.changes])
    del inspection.asked[inspected.id]
    if inspected.HasField("error"):
        _fail(world, inspection, reports.error_of(inspected.error))
        return
    inspection.changes = list(inspected.changes)
    for key, state in zip(asked, states, strict=True):
        if state:
            inspection.states[key] = state
        else:
            inspection.uncached.add(key)
            inspection.unasked.append(key)
