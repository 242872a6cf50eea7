"""What one large attempt becomes in storage, and on its way to the next host."""

import json

from tasuki_controller.core import keys
from tasuki_proto import limits
from tasuki_proto.limits import MIB
from tasuki_proto.v1 import client_pb2


def test_many_large_changes_are_restored_as_records_of_a_page(bench):
    host, client = bench.host(compact_after_bytes=100 * MIB), bench.session()
    changes = [b"small", *(letter.encode() * 6 * MIB for letter in "abc"), b"one", b"two"]
    client.send("x")
    host.finish(*host.work(), changes=changes[:1])
    client.send("x")
    host.finish(*host.work(), changes=changes[1:], change_ends=[5])
    bench.restart()
    host = bench.host()
    bench.session().send("x")
    restores = [restore for response in host.hear() for restore in response.restores]
    assert [seq for restore in restores for seq in restore.change_seqs] == [2, 3, 4, 6]
    assert b"".join(record for restore in restores for record in restore.records) == b"".join(changes)


def test_values_past_the_next_nodes_window_wait_on_disk_in_order_and_answer_their_call(bench):
    tuning = {"window_bytes": 300, "page_bytes": 150}
    bench.restart(**tuning)
    host, client = bench.host(nodes="aB"), bench.session()
    values = [json.dumps({"key": "x", "n": f"{n:100}"}).encode() for n in range(20)]
    client.call("x", "id")
    host.finish(*host.work(), values=values, value_ends=[20])
    assert len(bench.stored(keys.INBOX_SEGMENT)) > 10 and bench.nodes()["b"].backlog == 20
    bench.restart(**tuning)
    bench.host(nodes="ab").finish_all()
    client = bench.session()
    client.call("x", "id")
    assert [value for response in client.hear() for value in response.values] == values
    assert bench.stored(keys.INBOX_SEGMENT) == []


def test_an_input_whose_copies_would_pass_the_limit_is_a_dead_letter(bench, monkeypatch):
    monkeypatch.setattr(limits, "ATTEMPT_BYTES", 1000)
    host = bench.host(key_by=[], cells_for=True)
    bench.session().send("x" * 400, "small")
    host.route(*host.work(), "a", "b", "c")
    host.finish_all()
    [letter] = bench.ask(client_pb2.ListDeadLettersRequest(relay="relay")).dead_letters
    assert letter.error.code == "limit.exceeded" and "3 keys" in letter.error.message
    assert bench.output() == ["small"] * 3
