import os
import subprocess
import sys
from collections import Counter

import pytest

from tasuki_testkit.simulator import __main__ as command
from tasuki_testkit.simulator import checks, scenario
from tasuki_testkit.simulator.history import require
from tasuki_testkit.simulator.moments import MOMENTS
from tasuki_testkit.simulator.run import simulate

RARE_PATHS = [
    "Cell deleted",
    "Cells evicted",
    "backlog full",
    "blocked by schema.migration_refused",
    "blocked by schema.too_old",
    "dead letter cell.limit",
    "dead letter handler.timeout",
    "dead letter host.died",
    "dead letter clock.future_event",
    "firing committed",
    "firing handler.timeout",
    "firing host.died",
    "firing redriven",
    "firing timer.limit",
    "hold released",
    "hook retried",
    "hook skipped",
    "input held for its order",
    "input never run",
    "input reconciled",
    "late input",
    "host isolated",
    "host.silent",
    "idle Cell deleted",
    "log of mixed versions restored",
    "read of a trimmed offset",
    "redriven",
    "result fenced",
    "run blocked",
    "run no_snapshot",
    "run unloaded",
    "saga completed",
    "saga in several records",
    "saga on an earlier graph",
    "saga stuck",
    "saga undone by handler.timeout",
    "saga undone by host.died",
    "saga undone by input.bad_key",
    "saga undone by run.cancelled",
    "saga undone by run.deadline",
    "saga undone by run.no_output",
    "seed restored",
    "senders paused",
    "senders paused through a router",
    "session resumed",
    "snapshot in several chunks",
    "spill",
    "stage joined",
    "stage skipped",
    "timer payload stored apart",
    "timer set stored apart",
    "unsynced batches lost",
    "window full",
    # Of tasks.
    "abort handler over children",
    "call aborted",
    "call completed",
    "call failed",
    "commit function run again",
    "commit refused with task.wait_cycle",
    "dead letter task.not_found",
    "task blocked by host.died",
    "task blocked by schema.migration_refused",
    "task completing",
    "task expired",
    "task faulted by task.no_progress",
    "task id used again",
    "task migrated",
    "task orphaned",
    "task started by a tick",
    "task value stored apart",
    "task woken by a signal",
    "task's wait timed out",
    # Of shards.
    "letter returned",
    "saga undone from another shard",
    "task looked for",
]


def counts_of(seeds):
    counts = Counter()
    for seed in seeds:
        try:
            counts += simulate(seed).counts
        except Exception as error:
            error.add_note(f"Run it again: {command.COMMAND} --first {seed} --seeds 1 --trace")
            raise
    return counts


def test_the_promises_hold_through_a_few_seeds():
    assert any(name.startswith("fault: ") for name in counts_of(range(160, 184)))


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_the_promises_hold_through_every_fault_and_rare_path():
    counts = counts_of(range(160))
    expected = [f"fault: {fault}" for fault in scenario.FAULTS] + [f"path: {path}" for path in RARE_PATHS]
    moments = *MOMENTS, "an abort", "a paged chore"
    assert [moment for moment in moments if not any(name.startswith(f"inside {moment}:") for name in counts)] == []
    assert [name for name in expected if not counts[name]] == []


@pytest.mark.slow
def test_a_seed_gives_the_same_run_whatever_the_hash_seed_and_whatever_ran_before():
    seeds = range(5, -1, -1)
    digests = [simulate(seed).digest for seed in reversed(seeds)][::-1]
    assert len(set(digests)) == len(digests)
    program = f"from tasuki_testkit.simulator.run import simulate; print([simulate(s).digest for s in {seeds}])"
    for hash_seed in "1", "2":
        printed = subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": hash_seed}
        )
        assert printed.decode().strip() == str(digests)


def test_the_command_prints_counts_when_all_is_well(capsys):
    assert command.main(["--first", "3", "--seeds", "2"]) == 0
    printed = capsys.readouterr().out
    assert "path: " in printed
    assert "2 seeds passed" in printed


def test_the_command_says_how_to_run_a_failure_again(capsys, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", [lambda model: require(model.scenario.seed != 4, "no seed is four")])
    assert command.main(["--first", "3", "--seeds", "5", "--trace"]) == 1
    printed = capsys.readouterr()
    assert "host 0 sends AttachRequest" in printed.out
    assert "no seed is four" in printed.err
    assert "--first 4 --seeds 1" in printed.err
