"""How a session divides its operations among messages."""

from concurrent.futures import Future

import pytest

from tasuki.client.outbox import Outbox
from tasuki_proto.v1 import client_pb2 as pb


@pytest.mark.parametrize(("quick_sync", "sizes"), [(True, [32, 32]), (False, [64])])
def test_callers_that_move_in_step_make_two_batches_if_syncs_are_quick_and_no_more_after_a_lull(quick_sync, sizes):
    def call_and_answer():
        for _ in range(64):
            outbox.add((pb.VERB_CALL, "relay", "out", None), b"1", "", Future())
        submits = [submit for request in iter(outbox.take, None) for submit in request.submits]
        for submit in submits:
            tickets = range(submit.first_ticket, submit.first_ticket + len(submit.bodies))
            outbox.receive(pb.SessionResponse(answered=tickets, value_counts=[0] * len(tickets), quick_sync=quick_sync))
        outbox.receive(pb.SessionResponse(heard=1))
        return [len(submit.bodies) for submit in submits]

    outbox = Outbox(bytes(16))
    outbox.receive(pb.SessionResponse(welcome={}))
    assert [call_and_answer() for _ in range(3)] == [[64], sizes, sizes]
