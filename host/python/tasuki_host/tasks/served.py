"""A kind of task as this host serves it, and how a stored task is read."""

import inspect
from collections.abc import Callable
from typing import Any

from tasuki import Next, values
from tasuki.tasks import kinds
from tasuki_host import errors
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import task_pb2 as pb

# With whether it is `async def`.
Handler = tuple[Callable[[Any], Any], bool]


async def _default_abort(task: object) -> Next:
    return Next.aborted()


class ServedKind:
    def __init__(self, task: Any, kind: kinds.Kind) -> None:
        self.task, self.kind, self.version = task, kind, kind.spec.version
        self.phases = {cls: _handler(getattr(task, name)) for cls, name in kind.phases.items()}
        self.abort = _handler(getattr(task, kinds.ABORT, _default_abort))
        self.timeouts = {tag: phase.timeout_seconds for tag, phase in kind.spec.phases.items() if phase.timeout_seconds}

    def migrate(self, order: pb.Reserve) -> tuple[bytes, bytes]:
        """The input and the checkpoint at this version. Raises `TasukiError` if the task cannot be brought to it."""
        was = f"the task is stored at version {order.version}, and this host is at {self.version}"
        if not hasattr(self.task, "migrate"):
            raise TasukiError("schema.migration_refused", f"{was}. Give it migrate(input, checkpoint, from_version).")
        try:
            stored = values.decode(order.input), values.decode(order.checkpoint or b"null")
            match self.task.migrate(*stored, order.version):
                case input, None if not order.checkpoint:
                    return values.encode(input), b""
                case input, dict(checkpoint):
                    return values.encode(input), values.encode(checkpoint)
                case input, checkpoint:
                    return values.encode(input), self.kind.checkpoints.round_trip(checkpoint)[0]
                case other:
                    raise ValueError(f"migrate returned {other!r:.200}, not (input, checkpoint)")
        except Exception as error:
            unbegun = "" if order.checkpoint else " It has not begun, so the checkpoint is None, and may be left so."
            message = f"{was}.{unbegun} migrate raised:\n{errors.describe(error)}"
            raise TasukiError("schema.migration_refused", message) from None


def _handler(method: Callable[[Any], Any]) -> Handler:
    return method, inspect.iscoroutinefunction(method)
