"""Rules that must be written in more than one language, or in a place that cannot import the other, are held equal."""

import re
from typing import get_args

import pytest

from public import surface
from support.cluster import ROOT
from tasuki import Retry
from tasuki.client.outcomes import RunStatus
from tasuki.tasks.records import TaskStatus
from tasuki_cli.admin import cell, saga, task
from tasuki_controller.core import settings
from tasuki_controller.core.admin import cells, tasks
from tasuki_controller.core.tuning import Tuning
from tasuki_host import HostOptions, attachment, errors, host
from tasuki_host.tasks import phase_spans
from tasuki_proto import conversations, limits, sharding, targets, transport, window


def constant(file, name):
    """The value of a TypeScript constant whose expression is also Python's."""
    expression = re.search(rf"const {name} = (.*?);$", (ROOT / file).read_text(), re.MULTILINE | re.DOTALL)[1]
    return eval(re.sub(r"(?<=\d)n\b", "", expression).replace("new Set", "set"), {"KIB": 2**10, "MIB": 2**20})


def test_the_limits_are_the_same_in_typescript():
    file = "proto/typescript/limits.ts"
    names = re.findall(r"export const (\w+)", (ROOT / file).read_text())
    assert "ATTEMPT_BYTES" in names
    assert {name: constant(file, name) for name in names} == {name: getattr(limits, name) for name in names}


@pytest.mark.parametrize(
    ("file", "name", "value"),
    [
        ("host/typescript/errors.ts", "FINAL_CODES", errors._FINAL_CODES),
        ("host/typescript/tasks/spans.ts", "STEPS_IN_TRACE", phase_spans.STEPS_IN_TRACE),
        ("host/typescript/tasks/reservation.ts", "PATIENCE_MS", Tuning().cancel_ms),
        ("host/typescript/cells/run.ts", "SLOW_MS", 1000 * attachment.SLOW_SECONDS),
        ("host/typescript/host.ts", "DEFAULT_TIMEOUT_SECONDS", host._DEFAULT_TIMEOUT_SECONDS),
        ("host/typescript/streams.ts", "DEFAULT_SLOTS", HostOptions().max_tasks),
        ("proto/typescript/sharding.ts", "SHARD_HEADER", sharding.SHARD_HEADER),
        ("proto/typescript/targets.ts", "DEFAULT_ADDRESS", targets.DEFAULT_ADDRESS),
        ("proto/typescript/transport.ts", "ADMITTED_HEADER", transport.ADMITTED_HEADER),
        ("proto/typescript/transport.ts", "CODE_TRAILER", transport.CODE_TRAILER),
        ("proto/typescript/transport.ts", "SILENCE_MS", 1000 * transport.DEFAULT_LEASE_SECONDS),
        ("proto/typescript/window.ts", "UNREAD_MESSAGES", window.UNREAD_MESSAGES),
        ("sdk/typescript/texts.ts", "OWN_CONVERSATION", conversations.OWN_CONVERSATION),
    ],
)
def test_typescript_has_the_same_rule(file, name, value):
    assert constant(file, name) == value


def test_the_protocol_states_the_rules_that_the_hosts_follow():
    page, proto = (ROOT / "docs/protocol.md").read_text(), (ROOT / "proto/tasuki/v1/task.proto").read_text()
    final = re.findall(r"^\| (`.*?) \|.*\| No \|$", page, re.MULTILINE)
    assert set(re.findall(r"`(\w+\.\w+)`", " ".join(final))) == errors._FINAL_CODES
    assert f"waits up to {Tuning().cancel_ms // 1000} seconds" in page
    assert f"From step {phase_spans.STEPS_IN_TRACE} on" in proto


def test_the_sdk_and_the_host_have_the_defaults_of_the_controller():
    defaults = settings._DEFAULTS
    assert Retry() == Retry(defaults.retry_attempts, defaults.retry_initial_seconds, defaults.retry_max_seconds)
    assert defaults.timeout_seconds == host._DEFAULT_TIMEOUT_SECONDS


def test_the_flags_have_the_defaults_of_what_they_set():
    """The commands repeat them, so that `--help` need not import the controller or the host."""
    commands = dict(surface.all_commands())
    of_host, of_controller = (
        {each.name: each.default for each in commands[f"tasuki {name}"].params} for name in ("host", "controller")
    )
    assert HostOptions(**{name: of_host[name] for name in HostOptions.__dataclass_fields__}) == HostOptions()
    assert of_host["controller"] == of_controller["listen"] == targets.DEFAULT_ADDRESS
    assert of_controller["lease_seconds"] == transport.DEFAULT_LEASE_SECONDS
    assert of_controller["mailbox_capacity"] == Tuning().mailbox_capacity


def test_the_commands_know_every_status():
    assert {*get_args(cell.Status)} == {*cells._STATUSES}
    assert {*get_args(saga.Status)} == {*get_args(RunStatus)}
    assert {*get_args(task.Status)} == {*get_args(TaskStatus)} == {*tasks._STATUSES}
