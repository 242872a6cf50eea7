import inspect
import pickle
import re

import pytest

import tasuki
from public import surface
from support.cluster import ROOT
from tasuki import Client, NonRetryable, SyncClient, TasukiError
from tasuki.admin import Admin, SyncAdmin
from tasuki_controller.metrics import catalog


@pytest.mark.parametrize("listing", surface.LISTS, ids=lambda listing: listing.__name__)
def test_the_public_names_are_those_that_were_promised(listing):
    promised, found = set((surface.NAMES / f"{listing.__name__}.txt").read_text().splitlines()), set(listing())
    changes = [f"- {line}" for line in sorted(promised - found)] + [f"+ {line}" for line in sorted(found - promised)]
    assert not changes, "\n".join(["If these are meant, run `make public-names`:", *changes])


def test_every_export_has_an_audience():
    lines = [*surface.tasklets(), *surface.tasks(), *surface.clients()]
    assert {found[1] for line in lines if (found := re.match(r"tasuki\.(?!windows)(\w+)", line))} == {*tasuki.__all__}


@pytest.mark.parametrize(("ours", "theirs"), [(Client, SyncClient), (Admin, SyncAdmin)])
def test_blocking_and_async_clients_have_the_same_methods(ours, theirs):
    assert surface.members(ours) == surface.members(theirs)
    for name in surface.members(ours):
        if inspect.isfunction(method := getattr(ours, name, None)):
            expected = str(inspect.signature(method)).replace("AsyncIterator", "Iterator")
            assert str(inspect.signature(getattr(theirs, name))) == expected


def test_every_flag_has_a_variable_and_help():
    for path, command in surface.all_commands():
        for flag in [each for each in command.params if each.param_type_name == "option"]:
            own, name = (re.sub("[ -]", "_", text.lstrip("-")).upper() for text in (path, flag.opts[0]))
            assert flag.envvar in (f"TASUKI_{name}", f"{own}_{name}") and flag.help, (path, name)


def test_the_manual_has_every_error_code_and_no_other():
    tops = "controller", "host", "proto", "sdk", "tools"
    source = "".join(
        path.read_text() for top in tops for end in ("py", "ts") for path in (ROOT / top).rglob(f"*.{end}")
    )
    explained = set(surface.errors())
    families = "|".join({code.partition(".")[0] for code in explained})
    raised = {
        *re.findall(r'TasukiError\(\s*"(\w+\.\w+)"', source),
        *re.findall(rf'"((?:{families})\.[a-z_]+)"', source),
    }
    composed = {"host.setup_failed", "host.teardown_failed", "topology.duplicate_node", "topology.duplicate_output"}
    assert (raised | composed) - {*catalog.COUNTERS, *catalog.GAUGES, *catalog.HISTOGRAMS} == explained


def test_errors_can_cross_a_process_pool():
    for error in TasukiError("a.b", "text"), NonRetryable("why"):
        copy = pickle.loads(pickle.dumps(error))
        assert (copy.code, copy.message) == (error.code, error.message)
