import pytest

from support.embedded import refused
from support.forms import app_of
from tasuki import Tasklet


async def test_every_option_has_its_default(form, serve):
    client = await serve(form.counter())
    tasklet = (await client.operations.describe("r")).nodes[0].tasklet
    defaults = {
        "cell_keys": [],
        "concurrency": 1,
        "mailbox_capacity": 1024,
        "max_cells": 100_000,
        "idle_ttl_seconds": 0,
        "compact_after_bytes": 8 * 2**20,
        "schema_version": 1,
        "timeout_seconds": 300,
        "hold_on_failure": False,
        "retry_attempts": 5,
        "retry_initial_seconds": 0.1,
        "retry_max_seconds": 30,
    }
    assert {name: getattr(tasklet, name) for name in defaults} == defaults


async def test_the_variable_sets_the_capacity_of_tasklets_that_have_none(form, serve, monkeypatch):
    monkeypatch.setenv("TASUKI_MAILBOX_CAPACITY", "7")
    client = await serve(form.counter("a"), form.counter("b", mailbox_capacity=1_048_576))
    assert [node.tasklet.mailbox_capacity for node in (await client.operations.describe("r")).nodes] == [7, 1_048_576]


@pytest.mark.parametrize(
    "options",
    [
        {"mailbox_capacity": 0},
        {"mailbox_capacity": 1_048_577},
        {"max_cells": 0},
        {"max_cells": -1},
        {"idle_ttl_seconds": 0, "key_by": "k"},
        {"idle_ttl_seconds": 1.5, "key_by": "k"},
        {"idle_ttl_seconds": 5},
        {"compact_after_bytes": 0},
        {"schema_version": 0},
        {"min_readable_schema_version": 2},
        {"concurrency": 2},
        {"on_failure": "ignore"},
        {"key_by": "k", "cells_for": lambda self, input: "a"},
        {"cells_for": lambda self: "a"},
    ],
    ids=lambda options: ",".join(f"{name}={value}" for name, value in options.items() if not callable(value)),
)
async def test_a_setting_out_of_range_or_out_of_place_is_refused(form, serve, options):
    with refused("topology.invalid_setting", next(iter(options))):
        await serve(form.counter(**options))


async def test_a_keyset_needs_cells_for(form, serve):
    with refused("topology.cells_for_missing"):
        await serve(form.counter(cell_keys=["a"]))


async def test_a_backlog_of_nothing_is_refused(form, embedded):
    with refused("topology.invalid_setting", "max_backlog_bytes"):
        await embedded.start(app_of(form.counter(), max_backlog_bytes=0))


def test_a_subclass_of_tasklet_cannot_write_apply_change():
    with refused("topology.invalid_setting", "apply_change"):

        class Both(Tasklet, name="both"):
            def apply_change(self, state, change): ...
