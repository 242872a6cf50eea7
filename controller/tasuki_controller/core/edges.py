"""Takes committed values along their edges, to inboxes, outputs and the calls that caused them."""

from itertools import accumulate, chain, pairwise, repeat
from operator import sub
from zlib import crc32

from msgspec.structs import replace

from tasuki_controller.core import calls, cells, inbox, outputs, traces
from tasuki_controller.core.model import Action, Cell, Node, World
from tasuki_controller.core.records import Answer, Chunk, Stamps, Tag
from tasuki_controller.core.reports import Report, on_ports

_NO_PORTS: frozenset[str] = frozenset()


class Emitters:
    """The Cells that emitted some values, as a `Sender`. Each waits only for the mailboxes that it filled."""

    def __init__(self, world: World, node: Node, by_value: list[Cell]) -> None:
        self._world, self._node, self._by_value = world, node, by_value

    def pause(self, offsets: list[int]) -> Action:
        world, node = self._world, self._node
        paused = list(dict.fromkeys(map(self._by_value.__getitem__, offsets)))
        for cell in paused:
            cell.pauses += 1

        def resume() -> None:
            for cell in paused:
                cell.pauses -= 1
                cells.wake(world, node, cell)

        return resume

    def placed(self) -> None:
        pass


def pass_on(world: World, node: Node, report: Report, settled: Chunk) -> None:
    values, ports = report.values, report.ports
    tagged = enumerate(map(settled.tags.get, settled.seqs)) if settled.tags else ()
    callers = [(index, tag) for index, tag in tagged if tag and tag.session]
    if values:
        emitters = _emitters(report)
        for output, wanted in node.outputs:
            if chosen := on_ports(values, ports, wanted):
                keys = [cell.key for cell in on_ports(emitters, ports, wanted)] if node.settings.keyed else []
                outputs.append(world, output, chosen, keys)
        tags = _inherited_tags(report, callers) if node.targets else []
        places = _places(node, report, settled, emitters) if node.feeds_order else None
        if report.traceparents and node.targets:
            tags = traces.on_values(report, tags)
        for target, wanted in node.targets:
            if chosen := on_ports(values, ports, wanted):
                chosen_tags = {index: tag for index, tag in enumerate(on_ports(tags, ports, wanted)) if tag}
                sender = Emitters(world, node, on_ports(emitters, ports, wanted))
                stamps = Stamps(*(on_ports(column, ports, wanted) for column in places)) if places else None
                inbox.append(world, target, chosen, chosen_tags, sender, (), stamps)
        node.counters.unconsumed += len(values) - len(on_ports(values, ports, node.ports))
    if callers:
        _advance_calls(world, node, report, callers)


def pass_firings_on(world: World, node: Node, report: Report, settled: Chunk) -> None:
    """In a steps relay, a timer belongs to no run. Its values can go to outputs, and start no stage."""
    ends, emitters = report.value_ends, _emitters(report)
    for index, tag in enumerate(map(settled.tags.get, settled.seqs)):
        start, end = ends[index], ends[index + 1]
        if start < end and not (tag and tag.run):
            values, ports = report.values[start:end], report.ports[start:end]
            consumed = frozenset().union(*(wanted for _, wanted in node.outputs))
            node.counters.unconsumed += len(values) - len(on_ports(values, ports, consumed))
            for output, wanted in node.outputs:
                if chosen := on_ports(values, ports, wanted):
                    outputs.append(world, output, chosen, [emitters[start].key] * len(chosen) * node.settings.keyed)


def _emitters(report: Report) -> list[Cell]:
    run_ends = map(report.value_ends.__getitem__, accumulate(report.counts, initial=0))
    return list(chain.from_iterable(map(repeat, report.cells, [end - start for start, end in pairwise(run_ends)])))


def _inherited_tags(report: Report, callers: list[tuple[int, Tag]]) -> list[Tag | None]:
    tags: list[Tag | None] = [None] * len(report.values) if callers else []
    for index, tag in callers:
        start, end = report.value_ends[index], report.value_ends[index + 1]
        tags[start:end] = repeat(replace(tag, traceparent="") if tag.traceparent else tag, end - start)
    return tags


def _places(node: Node, report: Report, settled: Chunk, emitters: list[Cell]) -> Stamps:
    """Each value takes its cause's place in the accepted order."""
    log, ends = node.inbox.stamps, report.value_ends
    causes = list(chain.from_iterable(map(repeat, settled.seqs, map(sub, ends[1:], ends))))
    numbers = {cell: node.id << 32 | crc32(cell.key.encode()) for cell in report.cells}
    watermarks = log.watermarks.of(causes) if log.watermarks else []
    return Stamps(log.roots.of(causes), watermarks, list(map(numbers.__getitem__, emitters)), [])


def _advance_calls(world: World, node: Node, report: Report, callers: list[tuple[int, Tag]]) -> None:
    ends, relay, ports_of = report.value_ends, node.relay, {output.name: wanted for output, wanted in node.outputs}
    for index, tag in callers:
        start, end = ends[index], ends[index + 1]
        values, ports = report.values[start:end], report.ports and report.ports[start:end]
        caused = 0
        for _, wanted in node.targets:
            caused += len(on_ports(values, ports, wanted))
        calls.step(world, relay, tag, caused, Answer(on_ports(values, ports, ports_of.get(tag.output, _NO_PORTS))))
