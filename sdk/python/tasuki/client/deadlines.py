"""Times calls out, with one timer for all that share a timeout instead of one each."""

import asyncio
from collections import deque

from tasuki.client.outbox import Route, Submit
from tasuki_proto.errors import TasukiError
from tasuki_proto.v1 import client_pb2 as pb


class Deadlines:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        # By timeout, so each queue is in order of deadline.
        self._queues: dict[float, deque[tuple[float, Submit]]] = {}

    def watch(self, submit: Submit, timeout: float) -> None:
        queue = self._queues.get(timeout)
        if queue is None:
            queue = self._queues[timeout] = deque()
            self._loop.call_later(min(timeout, 1), self._expire, timeout)
        while queue and _is_over(queue[0][1]):
            queue.popleft()
        queue.append((self._loop.time() + timeout, submit))

    def _expire(self, timeout: float) -> None:
        now = self._loop.time()
        queue = self._queues[timeout]
        while queue and queue[0][0] <= now:
            _, submit = queue.popleft()
            for waiter, id in zip(submit.waiters, submit.ids, strict=True):
                if not waiter.done():
                    waiter.set_exception(timed_out(submit.route, id, timeout))
        # One slow call at the front must not keep every finished one behind it in memory.
        if queue := deque(entry for entry in queue if not _is_over(entry[1])):
            self._queues[timeout] = queue
            self._loop.call_later(min(queue[0][0] - now, 1), self._expire, timeout)
        else:
            del self._queues[timeout]


def _is_over(submit: Submit) -> bool:
    return submit.waiters[-1].done() and all(waiter.done() for waiter in submit.waiters)


def timed_out(route: Route, id: str, timeout: float) -> TasukiError:
    verb, relay = route[:2]
    if verb in (pb.VERB_EXECUTE, pb.VERB_WAIT_TASK):
        return TasukiError("wait.timeout", f"task {id!r} has not ended after {timeout:g} s, and goes on. get says why.")
    if verb != pb.VERB_CALL:
        message = (
            f"run {id!r} of relay {relay!r} has not ended after {timeout:g} s, and goes on. get_run says where it is."
        )
        return TasukiError("wait.timeout", message)
    return TasukiError(
        "call.timeout",
        f"relay {relay!r} gave no answer in {timeout:g} s. The input is not cancelled; a call with the same id "
        "gets its answer. Check that the controller is up and that a host serves the relay.",
    )
