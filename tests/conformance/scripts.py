"""Builds the conformance app's inputs, and watches what its scripts do."""

import json

from support.cluster import wait_until

MIB = 2**20
TELL = ["tell"]
REPORT = ["return", [], ["report"]]


def do(*ops, key="k", **fields):
    """An input of a tasklet."""
    return {"key": key, "do": list(ops), **fields}


def add(item):
    return ["add", item]


def emit(value, port="out"):
    return ["emit", value, port]


def at(*ops, tag="Plain"):
    """A checkpoint."""
    return {"_tag": tag, "do": list(ops)}


def job(*ops, tag="Plain", abort=(REPORT,), label=""):
    """An input of the task."""
    return {"first": at(*ops, tag=tag), "abort": list(abort), "label": label}


def then(*next, effects=()):
    """The op that returns a commit."""
    return ["return", list(effects), list(next)]


def parked(*ops):
    """The op that parks a task until the signal "go"."""
    return then("receive", at(*ops), ["go"], None)


def pick(facts, *names):
    return tuple(facts[name] for name in names)


class Outside:
    """The world beyond Tasuki, which is not rolled back: notes that scripts leave, and a gate that they wait at."""

    def __init__(self, directory):
        self._notes, self._gate = directory / "notes", directory / "gate"
        self._notes.touch()
        self.note, self.gate = ["note", str(self._notes)], ["until", str(self._gate)]

    def while_shut(self, *ops):
        return ["unless", str(self._gate), list(ops)]

    def open(self):
        self._gate.touch()

    def notes(self, at_least=0):
        def lines():
            return self._notes.read_text().split("\n")[:-1]

        wait_until(lambda: len(lines()) >= at_least)
        return list(map(json.loads, lines()))


class Instance:
    """A relay instance that only one case uses. Its node is that of the same name, or "first"."""

    def __init__(self, client, graph, name, seeds=None):
        self._client, self.name, self.node = client, name, "first" if graph in ("graph", "saga") else graph
        client.create_relay(graph, name, seeds and {self.node: seeds})

    def send(self, *inputs):
        """They are dispatched together."""
        self._client.admin.pause_relay(self.name)
        self._client.send_many(self.name, inputs)
        self._client.admin.resume_relay(self.name)

    def settle(self, *inputs):
        """Returns all that the relay has put out so far."""
        self.send(*inputs)
        self._client.drain(self.name)
        return self.values()

    def call(self, *ops, **fields):
        return self._client.call(self.name, do(*ops, **fields))

    def values(self, at_least=0, output="out"):
        wait_until(lambda: self._client.admin.describe_relay(self.name).outputs[output].end >= at_least)
        return [record.value for record in self._client.read(self.name, output)]

    def items(self, key="k"):
        """As a handler sees them."""
        return self.call(TELL, key=key)[0]["items"]

    def state(self, key="k"):
        return self._client.state(self.name, self.node, key)

    def dead(self, at_least=0):
        wait_until(lambda: self.status().dead_letters >= at_least)
        return list(self._client.dead_letters(self.name))

    def redrive(self):
        self._client.redrive(self.name)
        self._client.drain(self.name)

    def compact(self):
        return self._client.admin.compact_relay(self.name)

    def status(self):
        return self._client.admin.describe_relay(self.name).nodes[self.node]

    def parked(self, reason):
        return wait_until(lambda: [cell for cell in self.status().parked if cell.reason == reason])
