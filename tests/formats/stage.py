"""The test kit's harness on a real data directory, so that the clock is that of the data however old that gets."""

import json
from contextlib import asynccontextmanager
from dataclasses import replace
from unittest.mock import Mock, patch

import msgspec

from tasuki_controller import recovery
from tasuki_proto.v1 import client_pb2 as pb
from tasuki_testkit import Harness
from tasuki_testkit.harness import controller


def to_json(results):
    """Of all that a client returns, only a `Failure` has no JSON form."""
    return msgspec.json.encode(results, enc_hook=lambda error: [error.code, error.message], order="sorted")


@asynccontextmanager
async def harness_on(directory, app, start, **tuning):
    with (
        recovery.open_disk(directory) as disk,
        # In a crash the process dies, and the machine does not.
        patch.multiple(disk, crash=Mock(), is_shared=False, create=True),
        patch.multiple(controller, IndexedDisk=lambda: disk, _TUNING=replace(controller._TUNING, **tuning)),
    ):
        async with Harness(app, start=start, patience_seconds=60) as h:
            yield h


class RawSession:
    """A client that chooses its session's id, and never confirms a reply."""

    def __init__(self, h, id, received):
        self._controller, self._responses = h._rig.controller, []
        self._peer = self._controller.connect(self._responses.append)
        self._controller.post(self._peer, pb.SessionRequest(open=id, received=received))

    def submit(self, submits):
        self._controller.post(self._peer, pb.SessionRequest(submits=submits))

    def answers(self):
        found = {}
        for response in self._responses:
            values = map(json.loads, response.values)
            for ticket, count in zip(response.answered, response.value_counts, strict=True):
                found[ticket] = [next(values) for _ in range(count)]
        return found
