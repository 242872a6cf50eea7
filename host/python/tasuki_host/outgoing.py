"""The messages that wait to go to the controller."""

from collections import deque

from tasuki_proto.v1 import host_pb2 as pb


class Outgoing:
    def __init__(self, message_bytes: int) -> None:
        self._message_bytes = message_bytes
        self._messages: deque[pb.AttachRequest] = deque()
        self._bytes = 0

    def message(self, adding_bytes: int = 0) -> pb.AttachRequest:
        """The one to add to."""
        if not self._messages or self._bytes >= self._message_bytes:
            self._messages.append(pb.AttachRequest())
            self._bytes = 0
        self._bytes += adding_bytes
        return self._messages[-1]

    def add_snapshot(self, lease: int, key: str, snapshot: bytes) -> None:
        step = self._message_bytes
        for start in range(0, len(snapshot), step):
            data, last = snapshot[start : start + step], start + step >= len(snapshot)
            self.message(len(data)).snapshots.add(lease=lease, key=key, data=data, last=last)

    def add_inspected(self, inspected: pb.Inspected) -> None:
        step, states = self._message_bytes, list(inspected.states)
        if sum(map(len, states)) > step:
            for at, state in enumerate(states):
                for start in range(0, len(state), step):
                    data = state[start : start + step]
                    self.message(len(data)).states.add(id=inspected.id, at=at, data=data)
            inspected.states[:] = [b""] * len(states)
        self.message(inspected.ByteSize()).inspected.append(inspected)

    def __len__(self) -> int:
        return len(self._messages)

    def take(self) -> pb.AttachRequest | None:
        return self._messages.popleft() if self._messages else None
