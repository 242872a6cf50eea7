"""Lists every name that a release promises, one a line, for each audience.

Run this module to rewrite the lists in `names/`, after a change that is meant.
"""

import ast
import inspect
import re
from pathlib import Path

import typer

import tasuki
import tasuki.admin
import tasuki.windows
import tasuki_host
import tasuki_testkit
from support.cluster import ROOT
from tasuki import definition
from tasuki.options import Options
from tasuki.tasks import kinds
from tasuki.tasks.task import TaskOptions
from tasuki_cli.main import cli
from tasuki_controller.metrics import catalog
from tasuki_controller.web.app import ROUTES
from tasuki_proto.targets import Credentials
from tasuki_proto.v1 import admin_pb2, client_pb2, cluster_pb2, common_pb2, host_pb2, task_pb2, topology_pb2

NAMES = Path(__file__).with_name("names")

# These have no underscore only because Tasuki's other packages use them.
INTERNAL = {
    "App": {"describe", "relays", "tasks"},
    "Client": {"operations"},
    "Harness": {"operations"},
    "Next": {"kind", "park", "value"},
    "Relay": {"describe"},
    "TaskId": {"result_type"},
}
# Its other members are for its streams and for `tasuki host`.
OF_HOST = {"registered", "run", "stop"}
MADE_BY_TASUKI = {"Admin", "Ctx", "Next", "Node", "Port", "Relay", "RunningTask", "SyncAdmin", "Tx"}


def parameters(function):
    signature = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for name, each in signature.parameters.items() if name != "self"]
    return re.sub(r"<function .*? at \w+>", "...", str(inspect.Signature(bare)))


def members(cls):
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("tasuki"):
            names |= {*vars(base), *inspect.get_annotations(base), *_assigned(vars(base).get("__init__"))}
    public = {name for name in names if not name.startswith("_") and not hasattr(Exception, name)} - INTERNAL.get(
        cls.__name__, set()
    )
    return sorted(public & OF_HOST if cls is tasuki_host.Host else public)


def _assigned(initializer):
    if not inspect.isfunction(initializer) or not Path(initializer.__code__.co_filename).is_file():
        return []
    nodes = ast.walk(ast.parse(inspect.getsource(initializer).lstrip()))
    stored = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    return [node.attr for node in stored if ast.unparse(node.value) == "self"]


def described(module, names=None):
    for name in names or module.__all__:
        thing, path = getattr(module, name), f"{module.__name__}.{name}"
        if not inspect.isclass(thing):
            yield path + parameters(thing)
            continue
        is_made_by_users = inspect.isfunction(thing.__init__) and name not in MADE_BY_TASUKI
        yield path + (parameters(thing.__init__) if is_made_by_users else "")
        for each in members(thing):
            member = getattr(thing, each, None)
            yield f"{path}.{each}{parameters(member) if inspect.isroutine(member) else ''}"


def _exports(heading):
    """The names under one comment in `tasuki.__all__`."""
    return re.findall(r"\w+", re.search(rf"# {heading}.*\n([^#\]]*)", inspect.getsource(tasuki))[1])


def _to_write(name, options, callbacks):
    yield from (f"class {name}({option}=)" for option in sorted(options.__annotations__))
    yield from (f"class {name}: def {each}({', '.join(given)})" for each, given in sorted(callbacks.items()))


def tasklets():
    yield from described(tasuki, _exports("Writing tasklets") + _exports("Wiring"))
    hooks = {name: [first, "state", "ctx"] for name, first in definition.HOOKS.items()}
    yield from _to_write("Tasklet", Options, definition._CALLBACKS | hooks)
    yield from described(tasuki.windows)
    yield f"class Tumbling, Sliding, Session{parameters(tasuki.windows.Tumbling.__init_subclass__)}"


def tasks():
    yield from described(tasuki, _exports("Writing tasks"))
    yield from _to_write("Task", TaskOptions, kinds._CALLBACKS)


def clients():
    yield from described(tasuki, _exports("Sending"))
    yield from (f"credentials: {name}" for name in Credentials.__annotations__)


def operators():
    yield from described(tasuki.admin)
    yield from described(tasuki_host)


def testers():
    """Without what a harness has from its client."""
    inherited = {*members(tasuki.Client)} - {"close"}
    yield from (line for line in described(tasuki_testkit) if not inherited & {*re.findall(r"Harness\.(\w+)", line)})
    plugin = (ROOT / "tools/tasuki_testkit/pytest_plugin.py").read_text()
    yield from (f"fixture {name}" for name in re.findall(r"fixture\n(?:async )?def (\w+)", plugin))


def typescript():
    """The members of these are in `tests/typescript/names.test.ts`."""
    for module, index in ("tasuki", "sdk"), ("tasuki/host", "host"):
        text = (ROOT / index / "typescript/index.ts").read_text()
        lists = re.findall(r"^export (?:type )?\{(.*?)\}", text, re.MULTILINE | re.DOTALL)
        assert len(lists) == text.count("export ")
        yield from sorted(f"{module}: {name}" for each in lists for name in re.findall(r"(\w+)\s*(?:,|$)", each))
    flags = (ROOT / "host/typescript/flags.ts").read_text().partition("const FLAGS = {")[2].partition("};")[0]
    yield from sorted(f"tasuki-host --{name}" for name in re.findall(r'^  "?([\w-]+)"?:', flags, re.MULTILINE))


def all_commands(group=None, path="tasuki"):
    for name, command in sorted((group or typer.main.get_command(cli)).commands.items()):
        if hasattr(command, "commands"):
            yield from all_commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def commands():
    for path, command in all_commands():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield " ".join(
            [path, *(each.name.upper() if each.required else f"[{each.name.upper()}]" for each in arguments)]
        )
        flags = [each for each in command.params if each not in arguments]
        yield from sorted(f"{path} {'/'.join(each.opts)} ${each.envvar}" for each in flags)


def http():
    for route in sorted(ROUTES, key=lambda route: route.path):
        yield f"{route.method} {route.path}"
        yield from sorted(f"{route.method} {route.path} {each.place} {each.name}" for each in route.parameters)


def grpc():
    """All but `peer.proto`, which only controllers speak."""
    for module in admin_pb2, client_pb2, cluster_pb2, common_pb2, host_pb2, task_pb2, topology_pb2:
        file = module.DESCRIPTOR
        for name, service in sorted(file.services_by_name.items()):
            yield from sorted(f"rpc {name}.{method.name}" for method in service.methods)
        for name, message in sorted(file.message_types_by_name.items()):
            yield " ".join(
                [name, *(f"{number}:{each.name}" for number, each in sorted(message.fields_by_number.items()))]
            )
        for name, enum in sorted(file.enum_types_by_name.items()):
            yield " ".join([name, *(f"{each.number}:{each.name}" for each in enum.values)])


def errors():
    """Those that have a row in the manual."""
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    return sorted(set(re.findall(r"`(\w+\.\w+)`", " ".join(cells))))


def metrics():
    for sort, table in ("counter", catalog.COUNTERS), ("gauge", catalog.GAUGES), ("histogram", catalog.HISTOGRAMS):
        for name, metric in sorted(table.items()):
            yield f"{sort} {catalog.PREFIX}{name}({', '.join(metric.labels)}) {metric.unit}".rstrip()


LISTS = tasklets, tasks, clients, operators, testers, typescript, commands, http, grpc, errors, metrics

if __name__ == "__main__":
    for listing in LISTS:
        (NAMES / f"{listing.__name__}.txt").write_text("".join(f"{line}\n" for line in listing()))
