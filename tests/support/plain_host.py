"""An honest host for any deployment, with no user code: each input emits a value, and each task completes."""

from itertools import accumulate

from tasuki_proto.v1 import host_pb2 as pb
from tasuki_proto.v1 import task_pb2, topology_pb2

NEWEST = 2**32 - 1


class PlainHost:
    def __init__(self, world):
        self.hello = pb.Hello(name="plain")
        self._nodes = {}
        for relay in world.relays.values():
            if relay.name == relay.graph.name:
                self._declare(relay)
        for name in world.kinds.keys() - {"tasuki.call"}:
            self.hello.kinds.add(name=name, version=NEWEST)
        self.hello.kinds.sort(key=lambda kind: kind.name)

    def _declare(self, relay):
        graph = self.hello.relays.add()
        graph.CopyFrom(relay.graph)
        for spec in graph.nodes:
            tasklet = topology_pb2.Tasklet.FromString(relay.record.nodes[spec.name].tasklet)
            tasklet.name, tasklet.min_readable_schema_version, tasklet.schema_version = spec.tasklet, 1, NEWEST
            tasklet.ClearField("timeout_seconds")
            spec.handler = len(self.hello.tasklets)
            self.hello.tasklets.append(tasklet)

    def answer(self, response, value=b'{"key":"k"}'):
        """None if there is nothing to say."""
        request = pb.AttachRequest()
        self._nodes |= {each.node: (self.hello.tasklets[each.handler], each.router) for each in response.assigns}
        for inspect in response.inspects:
            request.inspected.add(id=inspect.id, states=[b"null"] * len(inspect.keys))
        for work in response.work:
            for key in work.keys if work.snapshot else ():
                request.snapshots.add(lease=work.lease, key=key, data=b"state", last=True)
            request.results.append(self._run(work, value, *self._nodes[work.node]))
        for reserve in response.reserves:
            if not reserve.more:
                op = request.task_ops.add(lease=reserve.lease, serial=1, kind=task_pb2.TASK_OP_KIND_COMMIT, last=True)
                op.adopted_checkpoint, op.next, op.value = b'{"_tag":"At"}', task_pb2.NEXT_KIND_COMPLETE, value
        return request if request.ByteSize() else None

    def _run(self, work, value, tasklet, is_router):
        result = pb.Result(lease=work.lease, keys=work.keys, change_seqs=work.change_seqs)
        for run, count in enumerate(work.counts):
            names = [timer.name for timer in work.timers if timer.at == run]
            result.fired.update(enumerate(names, sum(result.counts) + count))
            result.counts.append(count + len(names))
        items = sum(result.counts)
        value = (tasklet.cell_keys or ["k"])[0].encode() if is_router else value
        emits = not is_router or tasklet.cells_for
        records = bool(tasklet.state_codec) and not is_router
        result.values.extend([value] * items * emits)
        result.value_ends.extend(accumulate([int(emits)] * items))
        result.changes.extend([b"change"] * items * records)
        result.change_ends.extend(accumulate([int(records)] * items))
        result.event_times.extend([0] * items * (is_router and tasklet.event_time))
        return result
