"""A host of tasks for the bench, on which a test drives the core by hand."""

from itertools import count

from tasuki_proto.v1 import host_pb2
from tasuki_proto.v1 import task_pb2 as pb

POINT = b'{"_tag":"Point"}'


class Worker:
    """A host of the kinds with these names. It adopts each task with its first op."""

    def __init__(self, bench, *names, **settings):
        kinds = [pb.Kind(**{"name": name, "version": 1} | settings) for name in names]
        self.peer, self.orders, self.replies = bench.host(host_pb2.Hello(name="host", kinds=kinds)), {}, []
        self._serials, self._adopted = count(1), set()

    def listen(self):
        for response in [] if self.peer.error else self.peer.hear():
            self.orders |= {order.id: order for order in response.reserves if not order.more}
            self.replies += response.task_replies
        return self.orders

    def say(self, id, kind=pb.TASK_OP_KIND_COMMIT, **fields):
        """Returns the reply, if there is one."""
        lease, serial = self.listen()[id].lease, next(self._serials)
        if lease not in self._adopted:
            self._adopted.add(lease)
            fields["adopted_checkpoint"] = POINT
        self.peer.say(host_pb2.AttachRequest(task_ops=[pb.TaskOp(lease=lease, serial=serial, kind=kind, **fields)]))
        self.listen()
        return next((reply for reply in self.replies if reply.serial == serial), None)

    def act(self, id, *acts, **fields):
        return self.say(id, effects=pb.Effects(acts=acts), **fields)

    def complete(self, id):
        self.say(id, next=pb.NEXT_KIND_COMPLETE, value=b"0")
