from itertools import count

import pytest

from conformance import hosts
from conformance.rig import Rig
from conformance.scripts import Instance, Outside
from tasuki_proto.v1 import common_pb2

# The first ends the usual host, and the second needs none.
_LATE = {"case_streams.py": 1, "case_coverage.py": 2}
_numbers = count()


def pytest_addoption(parser):
    parser.addoption("--host", default="", help="The command of the host to test, or one of: " + ", ".join(hosts.OWN))


def pytest_generate_tests(metafunc):
    given = metafunc.config.getoption("host")
    metafunc.parametrize(
        "rig", list(map(hosts.parameter, [given] if given else hosts.OWN)), indirect=True, scope="session"
    )


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    """Each host's coverage is judged after its other cases, and only if all but the slow ones run."""
    items.sort(key=lambda item: (item.callspec.id.partition("-")[0], _LATE.get(item.path.name, 0)))
    needed = {item for item in items if not item.get_closest_marker("slow")}
    yield
    if needed - set(items) or len({item.path for item in items}) < len(list(config.rootpath.glob("case_*.py"))):
        for item in items:
            if item.path.name == "case_coverage.py":
                item.add_marker(pytest.mark.skip(reason="coverage is judged only when all the cases run"))


def pytest_terminal_summary(terminalreporter):
    for reason in sorted({report.longrepr[2] for report in terminalreporter.stats.get("skipped", ())}):
        terminalreporter.line(reason)


@pytest.fixture(scope="session")
def rig(request, tmp_path_factory):
    command = hosts.command(request.param, tmp_path_factory.mktemp("host"))
    with Rig(tmp_path_factory.mktemp("rig"), command).running() as running:
        try:
            running.usual_host()
        except (AssertionError, OSError) as error:
            logs = "".join(host.log for host in running.hosts)
            pytest.exit(
                f"the host {request.param!r} did not attach: {str(error).splitlines()[0]}\n{logs}", returncode=1
            )
        yield running


@pytest.fixture(autouse=True)
def _judged(rig):
    """A host that breaks the protocol is cut off and comes back, which a case might not notice."""
    rig.wire.mark()
    logged = {process: len(process.log) for process in rig.processes}
    yield
    rig.tidy()
    for process in rig.processes:
        if news := process.log[logged.get(process, 0) :]:
            print(f"--- {process.log_path.name}\n{news[-3000:]}")
    assert not [error.message for error in rig.wire.all(common_pb2.Error) if error.code.startswith("protocol.")][:1]


@pytest.fixture
def host(rig):
    return rig.usual_host()


@pytest.fixture
def client(rig, host):
    return rig.client


@pytest.fixture
def wire(rig):
    return rig.wire


@pytest.fixture
def store_id(client):
    return client.admin.status().store_id


@pytest.fixture
def unique():
    """Makes a name that no other case has."""
    return lambda: f"n{next(_numbers)}"


@pytest.fixture
def relay(client, unique):
    """Makes an instance of one of the app's relays."""
    return lambda graph, seeds=None: Instance(client, graph, unique(), seeds)


@pytest.fixture
def outside(tmp_path):
    world = Outside(tmp_path)
    yield world
    world.open()
