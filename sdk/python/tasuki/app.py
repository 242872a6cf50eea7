"""Everything that one host runs."""

from tasuki.definition import Definition, define
from tasuki.relay import Relay
from tasuki.tasks import kinds
from tasuki.tasks.task import Task
from tasuki_proto import topology
from tasuki_proto.v1 import host_pb2


class App:
    """Takes relays, tasks, and tasklets that serve other hosts' `Remote` placements."""

    def __init__(self, *parts: object) -> None:
        for part in parts:
            if isinstance(part, type) and issubclass(part, Task):
                raise topology.invalid(part.__name__, f"an App takes an instance; write {part.__name__}()")
        self.relays = [part for part in parts if isinstance(part, Relay)]
        self.tasks = [(part, kinds.of(part)) for part in parts if isinstance(part, Task)]
        self._tasklets = [define(part) for part in parts if not isinstance(part, Relay | Task)]

    def describe(self, host_name: str) -> tuple[host_pb2.Hello, list[Definition]]:
        """A host's registration, and the definition behind each tasklet in it."""
        handlers: dict[int, tuple[int, Definition]] = {}

        def handler_of(definition: Definition) -> int:
            return handlers.setdefault(id(definition.tasklet), (len(handlers), definition))[0]

        relays = [relay.describe(handler_of) for relay in self.relays]
        for definition in self._tasklets:
            handler_of(definition)
        definitions = [definition for _, definition in handlers.values()]
        tasklets, task_kinds = [each.spec for each in definitions], [kind.spec for _, kind in self.tasks]
        return host_pb2.Hello(name=host_name, tasklets=tasklets, relays=relays, kinds=task_kinds), definitions
