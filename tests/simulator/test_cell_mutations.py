"""Each test breaks snapshots, schemas, routing or the life of Cells in one way, and the simulator must notice."""

from dataclasses import replace

from tasuki_controller.core import cells, changelog, compaction, idle, lanes, population, routers
from tasuki_host.cache import Loaded
from tasuki_host.tape import Tape


def some_node(has):
    return lambda scenario: any(map(has, scenario.nodes.values()))


def compacts(scenario):
    return scenario.message_bytes < 50 and some_node(lambda node: node.stateful and node.compact_after_bytes)(scenario)


def test_trimming_the_log_before_the_last_chunk_is_caught(monkeypatch, assert_caught):
    def stage_and_trim(world, node, cell, data):
        stage(world, node, cell, data)
        changelog.erase(world, node, cell)

    stage = compaction._stage
    monkeypatch.setattr(compaction, "_stage", stage_and_trim)
    assert_caught(where=compacts)


def test_leaving_a_replaced_log_on_disk_is_caught(monkeypatch, assert_caught):
    def forget(world, node, cell):
        cell.head.first_record, cell.head.log_bytes, cell.head.tail = cell.head.next_record, 0, b""

    monkeypatch.setattr(changelog, "erase", forget)
    assert_caught("belongs to a Cell", compacts)


def test_sending_a_cell_to_a_host_that_cannot_read_it_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(cells, "seat_for", lambda node, cell: node.owners[cell.slot])
    assert_caught("only to a host that reads it", lambda scenario: scenario.upgrades)


def test_using_a_cached_state_after_a_deletion_is_caught(monkeypatch, assert_caught):
    def delete_and_trust_the_cache(world, node, cell):
        holder = cell.holder
        delete(world, node, cell)
        cell.holder = holder

    def report_and_keep(self, outgoing, slow_run=None):
        for run in self._deleted:
            self.batch.loaded[run] = self.batch.loaded[run] or states[self.batch][run]
        report(self, outgoing, slow_run)

    def remember(self, batch):
        states.setdefault(batch, batch.loaded[:])
        start(self, batch)

    states, delete, report, start = {}, population.delete, Tape.report, Tape.__init__
    monkeypatch.setattr(population, "delete", delete_and_trust_the_cache)
    monkeypatch.setattr(Loaded, "discard", lambda self: None)
    monkeypatch.setattr(Tape, "report", report_and_keep)
    monkeypatch.setattr(Tape, "__init__", remember)
    assert_caught("a handler gets the fold", lambda scenario: "deleting" in scenario.troubles)


def test_ignoring_max_cells_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(population, "admit", lambda node, arriving: set())
    assert_caught("max_cells holds", some_node(lambda node: node.max_cells))


def test_an_early_idle_sweep_is_caught(monkeypatch, assert_caught):
    sweep = idle.IdleSweep
    monkeypatch.setattr(
        idle, "IdleSweep", lambda intake, *rest: sweep(replace(intake, at_ms=intake.at_ms + 500), *rest)
    )
    assert_caught("never early", some_node(lambda node: node.idle_seconds))


def test_a_router_that_loses_acknowledgements_is_caught(monkeypatch, assert_caught):
    monkeypatch.setattr(routers._Origins, "placed", lambda self: None)
    assert_caught("finishes its work", lambda scenario: scenario.nodes["a"].routed and not scenario.faults)


def test_one_lane_too_many_is_caught(monkeypatch, assert_caught):
    usual = lanes.of
    monkeypatch.setattr(lanes, "of", lambda world, node: usual(world, node) + cells.load(world, node, ["extra"]))
    assert_caught("concurrency is a limit", some_node(lambda node: node.concurrency > 1))
