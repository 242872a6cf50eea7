"""The reservations that a host holds under one stream."""

from functools import partial

from tasuki_host.outgoing import Outgoing
from tasuki_host.tasks.link import Scheduler
from tasuki_host.tasks.reservation import Reservation
from tasuki_host.tasks.served import ServedKind
from tasuki_proto.v1 import host_pb2
from tasuki_proto.v1 import task_pb2 as pb


class Desk:
    def __init__(self, kinds: list[ServedKind], scheduler: Scheduler) -> None:
        self._kinds, self._scheduler = kinds, scheduler
        self.reservations: dict[int, Reservation] = {}
        self._fragments: dict[int, list[pb.Reserve]] = {}
        # New tasks, whose first checkpoint the controller may not have yet.
        self._new: list[Reservation] = []
        self._draining = False

    def receive(self, response: host_pb2.AttachResponse, store_id: str, outgoing: Outgoing) -> None:
        held = self.reservations
        for reply in response.task_replies[:]:
            if reservation := held.get(reply.lease):
                reservation.answer(reply)
        for cancel in response.cancels[:]:
            if reservation := held.get(cancel.lease):
                reservation.marked = cancel.abort
                reservation.cancel()
        for order in response.reserves[:]:
            if order.more:
                self._fragments.setdefault(order.lease, []).append(order)
            else:
                self._begin(Reservation(order, self._kinds[order.kind], store_id, outgoing, self._scheduler))
        if self._new:
            self._scheduler.flush()

    def _begin(self, reservation: Reservation) -> None:
        outcomes: list[bytes] = []
        for part in self._fragments.pop(reservation.lease, ()):
            outcomes += part.outcomes
            reservation.memos.update((memo.name, memo.value) for memo in part.memos)
        self.reservations[reservation.lease] = reservation
        reservation.interrupt = self._scheduler.spawn(reservation.live(outcomes), partial(self._ended, reservation))
        if self._draining:
            reservation.cancel()
        elif not reservation.order.checkpoint:
            self._new.append(reservation)

    def _ended(self, reservation: Reservation) -> None:
        # It refers to the coroutine, which refers to the reservation.
        del reservation.interrupt, self.reservations[reservation.lease]
        reservation.close()
        if self._draining:
            self._scheduler.flush()

    def adopt(self, *, threads_too: bool) -> bool:
        """Store the first checkpoints that no commit has carried, for readers. Returns whether any is still to be."""
        new, self._new = self._new, []
        for reservation in new:
            if reservation.over or reservation.cancelled or reservation.has_spoken:
                continue
            if reservation.adopted and (threads_too or not reservation.in_thread):
                reservation.tell(pb.TASK_OP_KIND_ADOPT)
            else:
                self._new.append(reservation)
        return bool(self._new)

    def drain(self) -> None:
        """Handlers that are running may finish, and their tasks then move."""
        self._draining = True
        for reservation in self.reservations.values():
            reservation.draining = True

    def cancel(self) -> None:
        for reservation in list(self.reservations.values()):
            reservation.cancel()
